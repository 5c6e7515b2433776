package output

import (
	"iter"
	"net/url"
	"path/filepath"
	"strings"
	"unicode"
)

// minSecret is the length from which a variable's value is masked: shorter ones are flags and numbers.
const minSecret = 8

// match says how a word must appear in a name to count.
type match func(nameWord, word string) bool

func never(string, string) bool           { return false }
func whole(nameWord, word string) bool    { return nameWord == word }
func anywhere(nameWord, word string) bool { return strings.Contains(nameWord, word) }
func atEnd(nameWord, word string) bool {
	return strings.HasSuffix(strings.TrimSuffix(nameWord, "S"), word)
}

// secretWords mark a name's value as secret. Variables are matched more narrowly than
// headers: masking GIT_AUTHOR_NAME would garble logs, while dropping a header costs little.
var secretWords = []struct {
	word                 string
	inVariable, inHeader match
}{
	{"SECRET", anywhere, anywhere},
	{"PASSW", anywhere, anywhere},
	{"KEY", atEnd, anywhere},
	{"TOKEN", atEnd, anywhere},
	{"PASSPHRASE", atEnd, anywhere},
	{"CREDENTIAL", atEnd, anywhere},
	{"AUTH", whole, anywhere},
	{"AUTHORIZATION", whole, anywhere},
	{"COOKIE", whole, anywhere},
	{"JWT", whole, anywhere},
	{"BEARER", whole, whole},
	{"CREDS", whole, whole},
	{"DSN", whole, whole},
	{"PASS", whole, whole},
	{"PAT", whole, whole},
	{"PWD", whole, whole},
	{"ASSERTION", never, anywhere},
	{"HMAC", never, anywhere},
	{"OIDC", never, anywhere},
	{"SESSION", never, anywhere},
	{"SIGNATURE", never, anywhere},
}

// IsSecretName reports whether the name of a variable, or of a header in the config, marks its value as secret.
func IsSecretName(name string) bool {
	if strings.EqualFold(name, "PWD") {
		return false
	}
	for nameWord := range wordsOf(name) {
		for _, secret := range secretWords {
			if secret.inVariable(nameWord, secret.word) {
				return true
			}
		}
	}
	return false
}

// IsSecretHeader reports whether a request's header may carry a credential, and so must not be stored.
func IsSecretHeader(name string) bool {
	if strings.EqualFold(name, "Idempotency-Key") {
		return false
	}
	for nameWord := range wordsOf(name) {
		for _, secret := range secretWords {
			if secret.inHeader(nameWord, secret.word) {
				return true
			}
		}
	}
	return false
}

func wordsOf(name string) iter.Seq[string] {
	return strings.FieldsFuncSeq(strings.ToUpper(name), func(r rune) bool { return !unicode.IsLetter(r) })
}

// SecretsOf returns the values to mask from a list of NAME=value entries.
func SecretsOf(env []string) []string {
	var secrets []string
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if isSecretVariable(name, value) {
			secrets = append(secrets, value)
		}
		if password := passwordInURL(value); len(password) >= minSecret {
			secrets = append(secrets, password)
		}
	}
	return secrets
}

// passwordInURL returns the password of a value such as postgres://app:PASSWORD@db, or "".
func passwordInURL(value string) string {
	if !strings.Contains(value, "@") {
		return ""
	}
	u, err := url.Parse(value)
	if err != nil {
		return ""
	}
	password, _ := u.User.Password()
	return password
}

func isSecretVariable(name, value string) bool {
	return len(value) >= minSecret && IsSecretName(name) && !locates(name, value)
}

// locates reports whether a variable says where a secret is kept, as SSH_AUTH_SOCK and TOKEN_FILE do.
func locates(name, value string) bool {
	switch strings.ToUpper(name[strings.LastIndexByte(name, '_')+1:]) {
	case "FILE", "PATH", "DIR", "SOCK":
		return filepath.IsAbs(value)
	}
	return false
}
