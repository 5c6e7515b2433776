package output

import (
	"bytes"
	"strings"
)

// shape says how to read a credential that a needle announces.
type shape uint8

const (
	// exact is a known secret.
	exact shape = iota
	// hint marks a JSON string that may hold a credential in escaped form.
	hint
	token
	jwt
	header
	bearer
	urlPassword
	urlPath
	keyBlock
	shapeCount
)

type needle struct {
	text  string
	shape shape
	// least is how many characters must follow a token's prefix, and extra those allowed beside letters and digits.
	least int
	extra string
}

func (n *needle) starts(b []byte) bool {
	if len(b) < len(n.text) {
		return false
	}
	if n.shape == header || n.shape == bearer {
		return strings.EqualFold(string(b[:len(n.text)]), n.text)
	}
	if string(b[:len(n.text)]) != n.text {
		return false
	}
	if n.shape == urlPassword {
		// URLs are common and passwords in them are not, so rule this one out early.
		s, read := password(b, len(n.text))
		return s.from < s.to || read == len(b)
	}
	return true
}

func headerNames() []string {
	return []string{"authorization", "api-key", "private-token", "gitlab-token", "auth-token", "security-token"}
}

func shapes() []needle {
	all := []needle{
		{text: "eyJ", shape: jwt, extra: "_-."},
		{text: "bearer ", shape: bearer},
		{text: "://", shape: urlPassword},
		{text: "hooks.slack.com/services/", shape: urlPath},
		{text: "discord.com/api/webhooks/", shape: urlPath},
		{text: "-----BEGIN ", shape: keyBlock},
		{text: `:\/`, shape: hint},
	}
	// Any printable character may be written as an escape.
	for digit := '2'; digit <= '7'; digit++ {
		all = append(all, needle{text: `\u00` + string(digit), shape: hint})
	}
	for _, name := range headerNames() {
		all = append(all, needle{text: name, shape: header})
	}
	for _, t := range []struct {
		prefixes string
		least    int
		extra    string
	}{
		{"ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ sk_live_ sk_test_ rk_live_", 16, "_"},
		{"glpat- glrt- gldt- glptt- sk- AIza pypi-AgE", 16, "_-"},
		{"sk-ant- sk-proj- xoxb- xoxp- xoxa- xoxr- xoxs- xapp-", 8, "_-"},
		{"AKIA ASIA", 16, ""},
		{"npm_ hf_ gsk_ xai-", 30, ""},
		{"whsec_", 16, "+/="},
	} {
		for prefix := range strings.FieldsSeq(t.prefixes) {
			all = append(all, needle{text: prefix, shape: token, least: t.least, extra: t.extra})
		}
	}
	return all
}

// match records the credential, if any, that n announces at b[at:], and returns how far it read.
func (f *found) match(n needle, b []byte, at int) (read int) {
	after := at + len(n.text)
	var s span
	switch n.shape {
	case exact:
		f.add(span{at, after})
		return at
	case keyBlock:
		return f.keyBlock(b, after)
	case token, jwt:
		if !wordStart(b, at) {
			return at
		}
		read = skip(b, after, n.extra)
		s = span{at, at}
		if word := bytes.TrimRight(b[after:read], "."); len(word) >= n.least && (n.shape != jwt || isJWT(word)) {
			s.to = after + len(word)
		}
	case header:
		s, read = headerValue(b, after)
	case bearer:
		read = skip(b, after, "-._~+/=")
		s = span{after, after}
		if read-after >= 20 {
			s.to = read
		}
	case urlPassword:
		s, read = password(b, after)
	case urlPath:
		read = skip(b, after, "/_-")
		s = span{after, read}
	default:
		return at
	}
	f.add(s)
	if read == len(b) {
		f.open = min(f.open, s.from)
	}
	return read
}

func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }

func isAlnum(c byte) bool { return isLetter(c) || c >= '0' && c <= '9' }

// wordStart also holds after an escape such as \n or the end of a colour code, as in a quoted string.
func wordStart(b []byte, i int) bool {
	if i == 0 || !isAlnum(b[i-1]) {
		return true
	}
	return i > 1 && (b[i-2] == '\\' || b[i-1] == 'm' && strings.IndexByte("[0123456789", b[i-2]) >= 0)
}

// skip passes letters, digits and the characters in extra.
func skip(b []byte, i int, extra string) int {
	for i < len(b) && (isAlnum(b[i]) || strings.IndexByte(extra, b[i]) >= 0) {
		i++
	}
	return i
}

// over passes the characters in set.
func over(b []byte, i int, set string) int {
	for i < len(b) && strings.IndexByte(set, b[i]) >= 0 {
		i++
	}
	return i
}

// until stops at the first character in set.
func until(b []byte, i int, set string) int {
	for i < len(b) && strings.IndexByte(set, b[i]) < 0 {
		i++
	}
	return i
}

func isJWT(word []byte) bool { return len(word) >= 30 && bytes.Count(word, []byte(".")) >= 2 }

// headerValue reads `: SCHEME VALUE`, also with the quotes of JSON or of a program's source.
func headerValue(b []byte, i int) (span, int) {
	i = over(b, i, `\"' `)
	if i == len(b) || b[i] != ':' && b[i] != '=' {
		return span{i, i}, i
	}
	return credentials(b, over(b, i+1, " \t\\\"'[>"))
}

// credentials reads a header's value. The scheme stays, since it helps whoever debugs.
func credentials(b []byte, i int) (span, int) {
	const ends = " \t\r\n\"'`\\,;]})"
	s := span{i, until(b, i, ends)}
	read := s.to
	if second := over(b, s.to, " \t"); second > s.to && isWord(b[s.from:s.to]) {
		read = until(b, second, ends)
		switch strings.ToLower(string(b[s.from:s.to])) {
		case "bearer", "basic", "token", "bot", "apikey", "negotiate":
			s = span{second, read}
		case "digest", "oauth":
			read = until(b, second, "\r\n")
			s = span{second, read}
		default:
			s.to = s.from // prose, unless an unknown scheme has a credential after it
			if !isWord(b[second:read]) {
				s = span{second, read}
			}
		}
	} else if bytes.HasPrefix(b[i:], []byte("AWS4-")) {
		read = until(b, second, "\r\n\"'\\")
		s = span{second, read}
	}
	if value := b[s.from:s.to]; bytes.HasPrefix(value, []byte("$")) || bytes.HasPrefix(value, []byte("{")) ||
		strings.TrimPrefix(string(value), "[") == "REDACTED" {
		s.to = s.from // a reference to a credential, or one masked already
	}
	return s, read
}

func isWord(b []byte) bool {
	return len(b) < 16 && !bytes.ContainsFunc(b, func(r rune) bool { return r >= del || !isLetter(byte(r)) })
}

// password reads `USER:PASSWORD@` at the start of a URL's authority.
func password(b []byte, i int) (span, int) {
	end := i
	for end < len(b) && b[end] > ' ' && b[end] != '/' && b[end] != '"' && b[end] != '\\' {
		end++
	}
	colon := bytes.IndexByte(b[i:end], ':')
	if colon < 0 {
		return span{end, end}, end
	}
	from := i + colon + 1
	return span{from, max(from, i+bytes.LastIndexByte(b[i:end], '@'))}, end
}

// keyBlock reads a PEM block from just after "-----BEGIN ". The lines that frame it stay.
func (f *found) keyBlock(b []byte, i int) int {
	dashes := until(b, i, "-\n")
	if !bytes.Contains(b[i:dashes], []byte("PRIVATE KEY")) {
		return dashes
	}
	i = over(b, dashes, "-")
	// A key may stand on one line, its newlines escaped or turned to blanks.
	end := skip(b, i, "+/=\\ \r")
	if end > i && b[end-1] == '\\' {
		end--
	}
	if end-i >= 20 {
		f.add(span{i, end})
	}
	eol := until(b, end, "\n")
	if eol == len(b) {
		f.open = min(f.open, i)
		return eol
	}
	if bytes.Contains(b[end:eol], []byte("-----END")) {
		return end
	}
	return f.keyLines(b, eol+1)
}

// keyLines masks the body of a key from b[i:]. The first line that cannot
// belong to one ends it, so a block that is never closed hides nothing else.
func (f *found) keyLines(b []byte, i int) int {
	f.inKey = true
	for i < len(b) {
		eol := until(b, i, "\n")
		if eol == len(b) {
			f.open = min(f.open, i)
		}
		// A line may have a prefix, as from `cat -n`, and the quotes of a program's source.
		line := bytes.TrimRight(bytes.TrimSuffix(bytes.TrimRight(b[i:eol], " \t\r\"',"), []byte(`\n`)), " ")
		from := len(line)
		for from > 0 && skip(line[:from], from-1, "+/=") == from {
			from--
		}
		body := line[from:]
		switch {
		case len(line) == 0, isArmorHeader(line):
		case len(body) >= 20:
			f.add(span{i + from, i + len(line)})
		default:
			if len(body)%4 == 0 {
				f.add(span{i + from, i + len(line)}) // the short last line
			}
			f.inKey = false
			return i
		}
		i = min(eol+1, len(b))
	}
	return i
}

func isArmorHeader(line []byte) bool {
	for _, name := range [...]string{"Proc-Type:", "DEK-Info:", "Version:", "Comment:"} {
		if bytes.Contains(line, []byte(name)) {
			return true
		}
	}
	return false
}
