package output

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"pgregory.net/rapid"
)

func TestEncodedSecretsAreMasked(t *testing.T) {
	const secret = "p@ss w/rd+é!~<*>"
	m := NewMasker([]string{secret})
	byGo, _ := json.Marshal(secret)
	for _, encoded := range []string{
		url.QueryEscape(secret),
		url.PathEscape(secret),
		"p%40ss%20w%2Frd%2B%C3%A9!~%3C*%3E",   // encodeURIComponent
		"p%40ss%20w/rd%2B%C3%A9%21~%3C%2A%3E", // urllib.parse.quote
		"p%40ss+w%2frd%2b%c3%a9%21~%3c%2a%3e", // curl --data-urlencode
		"p%40ss+w%2Frd%2B%C3%A9%21%7E%3C*%3E", // URLSearchParams
		strings.Trim(string(byGo), `"`),
		`p@ss w/rd+\u00e9!~<*>`,
		`p@ss w\/rd+\u00e9!~<*>`,
		base64.StdEncoding.EncodeToString([]byte(secret)),
		base64.RawURLEncoding.EncodeToString([]byte(secret)),
		hex.EncodeToString([]byte(secret)),
		strings.ToUpper(hex.EncodeToString([]byte(secret))),
	} {
		if got := m.String("x=" + encoded + "&y"); got != "x=[REDACTED]&y" {
			t.Errorf("%s became %s", encoded, got)
		}
		if got := maskJSON(m, `{"a":"\n`+encoded+`"}`); got != `{"a":"\n[REDACTED]"}` {
			t.Errorf("in a stream, %s became %s", encoded, got)
		}
	}
	other := base64.StdEncoding.EncodeToString([]byte(secret[:9] + "and something else"))
	if got := m.String(other); got != other {
		t.Errorf("base64 that only starts alike became %s", got)
	}
}

func TestBase64IsMaskedWhereverTheSecretStands(t *testing.T) {
	fleet := fleetSecrets(60)
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[!-~]{8,90}`).Draw(t, "secret")
		before := rapid.StringMatching(`[a-z:]{0,20}`).Draw(t, "before")
		after := rapid.StringMatching(`[a-z\n]{0,5}`).Draw(t, "after")
		encoding := rapid.SampledFrom([]*base64.Encoding{base64.StdEncoding, base64.URLEncoding, base64.RawURLEncoding}).Draw(t, "encoding")
		encoded := encoding.EncodeToString([]byte(before + secret + after))
		got := NewMasker(append(fleet, secret)).String(encoded)
		// Only the characters that hold no bit of the secret may be left.
		head, _, masked := strings.Cut(got, Redacted)
		tail := got[strings.LastIndexByte(got, ']')+1:]
		if !masked || len(head) > len(before)*8/6 || len(tail) > len(encoded)-(len(before+secret)*8+5)/6 {
			t.Fatalf("%s became %s", encoded, got)
		}
	})
}

func TestWrappedEncodingsAreMasked(t *testing.T) {
	secret := strings.Join(fleetSecrets(5), "")
	for width, encoded := range map[int]string{
		76: base64.StdEncoding.EncodeToString([]byte(secret)),
		64: base64.StdEncoding.EncodeToString([]byte(secret)),
		60: hex.EncodeToString([]byte(secret[:160])),
	} {
		m := NewMasker([]string{secret, secret[:160]})
		for line := range slices.Chunk([]byte(encoded), width) {
			if got := m.String(string(line) + "\n"); len(line) > 10 && got != Redacted+"\n" {
				t.Errorf("at width %d, %s became %s", width, line, got)
			}
		}
	}
}

func TestAnEncodedSecretIsMaskedAcrossAPause(t *testing.T) {
	for _, encoded := range []string{base64.StdEncoding.EncodeToString([]byte(oddSecret + "\n")), url.QueryEscape(oddSecret)} {
		for i := keyLen + 1; i < len(encoded); i++ {
			if got, want := logOf(true, "k: "+encoded[:i], encoded[i:]+"\n"), logOf(false, "k: "+encoded+"\n"); got != want || !strings.HasPrefix(got, "k: "+Redacted) {
				t.Errorf("with a pause at %d: %q, and without: %q", i, got, want)
			}
		}
	}
}

func TestEverySecretOfAFleetIsMasked(t *testing.T) {
	secrets := fleetSecrets(600)
	m := NewMasker(secrets)
	for i, secret := range secrets {
		pad := strings.Repeat(" ", i%8)
		if got := m.String(pad + secret); got != pad+Redacted {
			t.Errorf("%s became %s", secret, got)
		}
	}
}

func TestOneProcessesSecretIsMaskedForAll(t *testing.T) {
	logs := NewLogs(logr.Discard())
	owner := logs.OpenLines(Config{Secrets: []string{plainSecret}}, LinesState{})
	logs.SetSecrets([]string{oddSecret})
	shared := logs.Masker()
	if got := shared.String(plainSecret + oddSecret); got != Redacted+Redacted {
		t.Errorf("while it runs: %s", got)
	}
	logs.OpenLines(Config{Secrets: []string{oddSecret}}, LinesState{}).Close()
	if logs.Masker() != shared {
		t.Error("a process with no new secret made a new masker")
	}
	owner.Close()
	logs.SetSecrets(nil)
	if got := logs.Masker().String(plainSecret); got != plainSecret {
		t.Errorf("a secret that nothing has is still kept: %s", got)
	}
}

func TestSecretsInArguments(t *testing.T) {
	// Arguments are parted by |, and what stands between the marks is to be hidden.
	for _, marked := range []string{
		"db|--password=«a b&c»|--user=me",
		"db|--db-password|«short»|next",
		"cli|-token|«abc»|--api-key=«k»|--client_secret|«s»|--authToken=«t»",
		"sh|-c|mysql --password='«a b»' db; curl --oauth-token «abc» url && x",
		"env|PGPASSWORD=«12345678»|MODE=12345678|TOKEN=on",
		"curl|https://example.com/?a=1&access_token=«12345678»&b=2",
		"x|--max-tokens|4096|--key=2|--password-stdin|a|--token-file=/a/b|--no-password|host|--passWithNoTests|src",
		"x|--password|--verbose|--token=$TOKEN|--secret|{{event.id}}|--password=|--token=a$(cat file)",
	} {
		var want strings.Builder
		var secrets []string
		for i, part := range strings.Split(strings.ReplaceAll(marked, "»", "«"), "«") {
			if i%2 == 1 {
				secrets = append(secrets, part)
				part = Redacted
			}
			want.WriteString(part)
		}
		argv := strings.Split(strings.NewReplacer("«", "", "»", "").Replace(marked), "|")
		if got := strings.Join(NewMasker(nil).Args(argv), "|"); got != want.String() {
			t.Errorf("got %s\nwant %s", got, &want)
		}
		secrets = slices.DeleteFunc(secrets, func(s string) bool { return len(s) < minSecret })
		if got := SecretsOfArgs(argv); !slices.Equal(got, secrets) {
			t.Errorf("the secrets of %q are %q", argv, got)
		}
	}
}

func TestStripDropsWhatReordersText(t *testing.T) {
	const kept = "שלום → مرحبا\t\u200d"
	in := "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e" + kept + "\u2066\u2067\u2068\u2069"
	var s Scanner
	var split []byte
	for i := range len(in) {
		split = s.Strip(split, []byte(in[i:i+1]))
	}
	if whole := Strip(nil, []byte(in)); string(whole) != kept || string(split) != kept {
		t.Errorf("whole %q, and byte by byte %q", whole, split)
	}
}
