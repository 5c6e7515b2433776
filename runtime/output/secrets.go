package output

import (
	"path/filepath"
	"strings"
	"unicode"
)

// minSecret is the length from which a variable's value is masked: shorter ones are flags and numbers.
const minSecret = 8

// IsSecretName reports whether a variable's or header's name marks its value as secret.
func IsSecretName(name string) bool {
	name = strings.ToUpper(name)
	if name == "PWD" {
		return false
	}
	for _, word := range strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) }) {
		switch word {
		case "AUTH", "AUTHORIZATION", "PASS", "PWD", "PAT", "CREDS", "COOKIE", "BEARER", "JWT", "DSN":
			return true
		}
		if strings.Contains(word, "SECRET") || strings.Contains(word, "PASSW") {
			return true
		}
		word = strings.TrimSuffix(word, "S")
		for _, end := range [...]string{"KEY", "TOKEN", "PASSPHRASE", "CREDENTIAL"} {
			if strings.HasSuffix(word, end) {
				return true
			}
		}
	}
	return false
}

// SecretsOf returns the values to mask from a list of NAME=value entries.
func SecretsOf(env []string) []string {
	var secrets []string
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if len(value) >= minSecret && IsSecretName(name) && !locates(name, value) {
			secrets = append(secrets, value)
		}
	}
	return secrets
}

// locates reports whether a variable says where a secret is kept, as SSH_AUTH_SOCK and TOKEN_FILE do.
func locates(name, value string) bool {
	switch strings.ToUpper(name[strings.LastIndexByte(name, '_')+1:]) {
	case "FILE", "PATH", "DIR", "SOCK":
		return filepath.IsAbs(value)
	}
	return false
}
