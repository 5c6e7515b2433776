package output

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"html"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The characters that common URL encoders leave as they are, beside letters and digits.
var urlSafeSets = []string{
	"-_.~",                 // RFC 3986: curl, jq, Go's QueryEscape
	"-_.~/",                // Python's quote
	"-_.~!*'()",            // JavaScript's encodeURIComponent
	"-_.~!*'();/?:@&=+$,#", // JavaScript's encodeURI
	"-_.~$&+=:@",           // Go's PathEscape
	"-_.*",                 // HTML forms, Java
	"-_.",                  // PHP's urlencode
}

// jsonStyle is how an encoder writes a string, where JSON leaves it the choice.
type jsonStyle struct {
	// escaped holds the printable characters that it writes as \uXXXX.
	escaped      string
	asciiOnly    bool
	escapesSlash bool
	upperHex     bool
}

var jsonStyles = []jsonStyle{
	{},                                    // JavaScript, jq, Rust
	{escaped: "<>&"},                      // Go
	{escaped: "<>&='"},                    // Gson
	{asciiOnly: true},                     // Python
	{asciiOnly: true, escapesSlash: true}, // PHP
	{escaped: "<>&'+`\"", asciiOnly: true, upperHex: true}, // .NET
}

// escapedForms returns a secret as it is, and as it stands in a JSON string, in HTML and in a URL.
func escapedForms(secret string) []string {
	forms := []string{secret}
	if skip([]byte(secret), 0, "-_.") == len(secret) {
		return forms
	}
	forms = append(forms, html.EscapeString(secret))
	for _, style := range jsonStyles {
		forms = append(forms, style.escape(secret))
	}
	for _, safe := range urlSafeSets {
		for _, digits := range []string{"0123456789ABCDEF", "0123456789abcdef"} {
			encoded := percentEncode(secret, safe, digits)
			forms = append(forms, encoded, strings.ReplaceAll(encoded, "%20", "+"))
		}
	}
	slices.Sort(forms)
	return slices.Compact(forms)
}

func (style jsonStyle) escape(s string) string {
	format := `\u%04x`
	if style.upperHex {
		format = `\u%04X`
	}
	var b []byte
	for _, r := range s {
		short := strings.IndexRune("\"\\\b\f\n\r\t", r)
		switch {
		case short < 0 && r < ' ', style.asciiOnly && r >= utf8.RuneSelf, strings.ContainsRune(style.escaped, r):
			for _, unit := range utf16.AppendRune(nil, r) {
				b = fmt.Appendf(b, format, unit)
			}
		case short >= 0:
			b = append(b, '\\', `"\bfnrt`[short])
		case r == '/' && style.escapesSlash:
			b = append(b, `\/`...)
		default:
			b = utf8.AppendRune(b, r)
		}
	}
	return string(b)
}

func percentEncode(s, safe, digits string) string {
	var b []byte
	for _, c := range []byte(s) {
		if isAlnum(c) || strings.IndexByte(safe, c) >= 0 {
			b = append(b, c)
		} else {
			b = append(b, '%', digits[c>>4], digits[c&15])
		}
	}
	return string(b)
}

// base64Forms returns what base64 makes of a secret, at each of the three places in a group
// where it can start. A form has only the characters that the bytes around the secret do not affect.
func base64Forms(secret string) []form {
	var forms []form
	for before := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, before), secret...))
		firstBit, endBit := 8*before, 8*(before+len(secret))
		standard := encoded[(firstBit+5)/6 : endBit/6]
		texts := []string{standard}
		if strings.ContainsAny(standard, "+/") {
			for _, replacer := range base64Variants {
				texts = append(texts, replacer.Replace(standard))
			}
		}
		for _, text := range texts {
			forms = append(forms, form{text: text, minWrapped: 8, sharesFirst: firstBit%6 != 0, sharesLast: endBit%6 != 0})
		}
	}
	return forms
}

// base64Variants give the URL alphabet, and the standard one in a URL and in PHP's JSON.
var base64Variants = []*strings.Replacer{
	strings.NewReplacer("+", "-", "/", "_"),
	strings.NewReplacer("+", "%2B", "/", "%2F"),
	strings.NewReplacer("/", `\/`),
}

func hexForms(secret string) []form {
	lower := hex.EncodeToString([]byte(secret))
	return []form{{text: lower, minWrapped: 16}, {text: strings.ToUpper(lower), minWrapped: 16}}
}
