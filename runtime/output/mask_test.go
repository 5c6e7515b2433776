package output

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"
)

// The tokens are put together here so that no scanner takes this file for a leak.
var (
	githubToken = "ghp" + "_" + strings.Repeat("a1B2", 9)
	keyLine     = strings.Repeat("MIIEvQIBADAN", 5) + "Bgkq"
	keyBegin    = "-----BEGIN RSA " + "PRIVATE KEY-----"
	keyEnd      = "-----END RSA " + "PRIVATE KEY-----"
)

const (
	plainSecret = "hunter2-hunter2"
	oddSecret   = `pa"ss\wörd/<x>🔑`
)

func testMasker() *Masker { return NewMasker([]string{plainSecret, oddSecret, "ñöñåßçîî"}) }

func TestMaskHidesCredentials(t *testing.T) {
	m := testMasker()
	// What stands between the marks is to be hidden.
	for _, marked := range []string{
		"x=«" + plainSecret + "»«" + plainSecret + "»;",
		"«" + oddSecret + "»",
		`{"a":"«pa\"ss\\wörd/<x>🔑»"}`,
		"Authorization: token «abc123»",
		"curl -H 'authorization: Bearer «abc.def-1»' -H \"X-Api-Key: «k3y»\" url",
		"Proxy-Authorization: Basic «dXNlcjpwYXNz»\r",
		"Authorization: Custom «a1b2c3» next",
		`Authorization: Digest «username="a", response="b"»`,
		"Authorization: AWS4-HMAC-SHA256 «Credential=a/b, Signature=c»",
		`{'Authorization': 'Bearer «abc»', 'Accept': 'x'}`,
		`map[Authorization:[Bearer «abc»] Host:[x]]`,
		"PRIVATE-TOKEN: «abcdef»",
		"using Bearer «abcdefghij0123456789abc» now",
		"git clone https://me:«p@ss:w0rd»@example.com/a@b",
		"redis://:«secret»@db:6379",
		"token=«" + githubToken + "».",
		`"line\n«` + githubToken + `»"`,
		"«sk-ant-" + "api03-abcDEF_123»",
		"«AKIA" + "IOSFODNN7EXAMPLE»",
		"«xoxb-" + "1234-5678-abcd»",
		"«eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl».",
		"https://hooks.slack.com/services/«T0/B0/xyz» ok",
		keyBegin + "\n«" + keyLine + "»\n«AbC=»\n" + keyEnd + "\nafter",
		keyBegin + "\nProc-Type: 4,ENCRYPTED\n\n  2\t«" + keyLine + "»\n  3\t" + keyEnd,
		keyBegin + "«\\n" + keyLine + "\\n»" + keyEnd,
		keyBegin + "\nthe block never ends.\n" + keyLine,
		"-----BEGIN CERTIFICATE-----\n" + keyLine,
		"authorization: failed for user bob",
		"Authorization: Bearer ${TOKEN}",
		"Authorization: Bearer [REDACTED]",
		"http://localhost:8080/a:b@c and ssh://git@host/x",
		"a task-with-a-very-long-name-indeed, npm_config_registry_of_this_very_project, eyJhbGciOiJIUzI1NiJ9",
	} {
		var want strings.Builder
		for i, part := range strings.Split(strings.ReplaceAll(marked, "»", "«"), "«") {
			if i%2 == 1 {
				part = Redacted
			}
			want.WriteString(part)
		}
		in := strings.NewReplacer("«", "", "»", "").Replace(marked)
		if got := m.String(in); got != want.String() {
			t.Errorf("masking %q\n got %q\nwant %q", in, got, want.String())
		}
	}
}

func TestEachLineOfAMultilineSecretIsMasked(t *testing.T) {
	m := NewMasker([]string{"{\n  first-line-of-it\r\n  second-line-of-it\n}\n"})
	if got := m.String("{ first-line-of-it\nsecond-line-of-it }"); got != "{ [REDACTED]\n[REDACTED] }" {
		t.Error(got)
	}
}

func TestRowHidesASecretThatAProgramWrapped(t *testing.T) {
	m := NewMasker([]string{"0123456789abcdefghijklmnopqrstuvwxyz"})
	if got := m.Row("│ KEY=0123456789abcdefg │"); got != "│ KEY=[REDACTED] │" {
		t.Error(got)
	}
}

func TestSecretsOf(t *testing.T) {
	var env, want []string
	for _, name := range strings.Fields("API_KEY OPENAI_APIKEY gh_token PGPASSWORD DB_PASS SECRET_KEY_BASE MYSQL_PWD GITHUB_PAT X-Auth KEY2") {
		env, want = append(env, name+"=value-"+name), append(want, "value-"+name)
	}
	env = append(env, "TOKEN=short", "PWD=/home/someone", "PATH=/usr/bin:/bin", "SSH_AUTH_SOCK=/tmp/agent.1", "TOKEN_FILE=/etc/token",
		"GIT_AUTHOR_NAME=Some Body", "KEYBOARD=us-international", "TOKENIZERS_PARALLELISM=disabled")
	if got := SecretsOf(env); !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func maskJSON(m *Masker, line string) string {
	var inKey bool
	return strings.TrimSuffix(string(m.maskLines([]byte(line+"\n"), &inKey)), "\n")
}

func TestMaskJSONLines(t *testing.T) {
	m := testMasker()
	for in, want := range map[string]string{
		`{"h": {"Authorization" : "Bearer abc"}, "n": 1.50}`:             `{"h": {"Authorization" : "Bearer [REDACTED]"}, "n": 1.50}`,
		`{"x-api-key":["k3y"],"b":"c"}`:                                  `{"x-api-key":["[REDACTED]"],"b":"c"}`,
		`{"authorization":null,"b":"c"}`:                                 `{"authorization":null,"b":"c"}`,
		`["authorization","stays"]`:                                      `["authorization","stays"]`,
		`{"cmd":"curl -H \"Authorization: token abc123\" \u00e9"}`:       `{"cmd":"curl -H \"Authorization: token [REDACTED]\" \u00e9"}`,
		`{"a":"{\"Authorization\":\"Bearer abc\"}"}`:                     `{"a":"{\"Authorization\":\"Bearer [REDACTED]\"}"}`,
		`{"u":"https:\/\/me:pw@host\/"}`:                                 `{"u":"https:\/\/me:[REDACTED]@host\/"}`,
		`{"u":"http://host:80","v":"a@b"}`:                               `{"u":"http://host:80","v":"a@b"}`,
		`{"k":"` + keyBegin + `\n` + keyLine + `\n` + keyEnd + `\n"}`:    `{"k":"` + keyBegin + `\n[REDACTED]\n` + keyEnd + `\n"}`,
		`[INFO] token ` + plainSecret:                                    `[INFO] token [REDACTED]`,
		`{"cut":"off ` + githubToken:                                     `{"cut":"off [REDACTED]`,
		keyBegin + "\n" + keyLine + "\n" + keyEnd + "\n" + `{"ok":true}`: keyBegin + "\n[REDACTED]\n" + keyEnd + "\n" + `{"ok":true}`,
	} {
		if got := maskJSON(m, in); got != want {
			t.Errorf("masking %s\n got %s\nwant %s", in, got, want)
		}
	}
}

// spell writes s as the content of a JSON string, with any of the escapes that an encoder may choose.
func spell(t *rapid.T, s string) string {
	style := rapid.IntRange(0, 2).Draw(t, "style")
	var b strings.Builder
	for _, r := range s {
		switch {
		case r < ' ', style == 1 && (r > '~' || r == '<'), style == 2 && rapid.IntRange(0, 5).Draw(t, "escape") == 0:
			for _, unit := range utf16.Encode([]rune{r}) {
				fmt.Fprintf(&b, `\u%04x`, unit)
			}
		case r == '"', r == '\\', r == '/' && style == 1:
			b.WriteString(`\` + string(r))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

func TestMaskingKeepsAJSONLineValidAndUnchangedOutsideTheCredential(t *testing.T) {
	m := testMasker()
	harmless := rapid.StringOf(rapid.RuneFrom([]rune("abnu 09\"\\/\n\t{}[],é日🙂\x1b")))
	credentials := [][2]string{{"", plainSecret}, {"", oddSecret}, {"", "ñöñåßçîî"}, {"", githubToken}, {"Authorization: token ", "abc123"}}
	rapid.Check(t, func(t *rapid.T) {
		var in, want strings.Builder
		both := func(s string) { in.WriteString(s); want.WriteString(s) }
		both("{")
		for range rapid.IntRange(0, 4).Draw(t, "members") {
			both(`"` + spell(t, harmless.Draw(t, "key")) + rapid.SampledFrom([]string{`":"`, `" :  "`}).Draw(t, "colon"))
			for range rapid.IntRange(0, 2).Draw(t, "credentials") {
				c := rapid.SampledFrom(credentials).Draw(t, "credential")
				both(spell(t, harmless.Draw(t, "before")+" "+c[0]))
				in.WriteString(spell(t, c[1]))
				want.WriteString(Redacted)
				both(" ")
			}
			both(spell(t, harmless.Draw(t, "after")) + `",`)
		}
		both(`"n":1.0e3}`)
		if got := maskJSON(m, in.String()); got != want.String() || !json.Valid([]byte(got)) {
			t.Fatalf("masking %s\n got %s\nwant %s", &in, got, &want)
		}
	})
}

func FuzzMask(f *testing.F) {
	for _, seed := range []string{
		`{"Authorization":"Bearer x","a":"` + plainSecret + `"}`, `["\ud83d","://a:b@c\\"]`, keyBegin + "\n" + keyLine,
		`"api-key=\u0041\"` + githubToken + `"`,
	} {
		f.Add(seed)
	}
	m := testMasker()
	f.Fuzz(func(t *testing.T, line string) {
		if got := m.String(line); strings.Contains(got, plainSecret) || strings.Count(got, "\n") != strings.Count(line, "\n") {
			t.Fatalf("as text: %q", got)
		}
		got := maskJSON(m, line)
		if strings.Contains(got, plainSecret) {
			t.Fatalf("the secret is left in %q", got)
		}
		if !strings.Contains(line, "\n") && json.Valid([]byte(line)) && !json.Valid([]byte(got)) {
			t.Fatalf("no longer JSON: %q", got)
		}
	})
}

// These would take hours if any shape read its input again at each needle.
func TestMaskingRepetitiveInputStaysLinear(t *testing.T) {
	m := testMasker()
	for _, unit := range []string{"eyJ-", "sk-", "://", "api-key:", "api-key ", "bearer ", "-----BEGIN ", `\\`, `"api-key":`, `\u00`, keyBegin} {
		line := `"` + strings.Repeat(unit, 200_000/len(unit)) + ` ` + plainSecret
		if strings.Contains(m.String(line)+maskJSON(m, line), plainSecret) {
			t.Errorf("the secret is left after many %q", unit)
		}
	}
}

func BenchmarkMaskStream(b *testing.B) {
	for name, line := range map[string]string{
		"plain": `{"type":"assistant","message":{"id":"msg_01","content":[{"type":"text","text":"The author of the task asks for \"this\".\n"}]}}`,
		"urls":  `{"type":"user","message":{"content":[{"type":"tool_result","content":"see https://example.com/a\n\u001b[32mok\u001b[0m  and more"}]}}`,
	} {
		b.Run(name, func(b *testing.B) {
			m, block := NewMasker([]string{plainSecret, oddSecret}), bytes.Repeat([]byte(line+"\n"), 500)
			b.SetBytes(int64(len(block)))
			for b.Loop() {
				m.maskLines(block, new(bool))
			}
		})
	}
}

func BenchmarkMaskFleet(b *testing.B) {
	secrets := fleetSecrets(600)
	b.Run("build", func(b *testing.B) {
		for b.Loop() {
			NewMasker(secrets)
		}
	})
	m := NewMasker(secrets)
	b.Run("stream", func(b *testing.B) {
		var block []byte
		for i := range 500 {
			block = fmt.Appendf(block, `{"type":"assistant","id":"%x","text":"The author of task %d asks for \"this\".\n"}`+"\n", sha256.Sum256([]byte{byte(i)}), i)
		}
		b.SetBytes(int64(len(block)))
		for b.Loop() {
			m.maskLines(block, new(bool))
		}
	})
	line := []byte("Do you want to go on with the migration of all 12 tables? [y/N] ")
	b.Run("prompt", func(b *testing.B) {
		for b.Loop() {
			m.safeLen(line, m.find(line, false))
		}
	})
	b.Run("row", func(b *testing.B) {
		for b.Loop() {
			m.Row(string(line))
		}
	})
}

// fleetSecrets returns tokens that share a prefix, keys in base64 and short passwords.
func fleetSecrets(n int) (secrets []string) {
	for i := range n {
		sum := sha256.Sum256(fmt.Append(nil, "secret", i))
		key := base64.StdEncoding.EncodeToString(sum[:])
		secrets = append(secrets, []string{fmt.Sprintf("token_%x", sum[:18]), key, key[:10]}[i%3])
	}
	return secrets
}
