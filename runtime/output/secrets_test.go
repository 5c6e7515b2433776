package output

import "testing"

func TestHeadersAreMatchedMoreWidelyThanVariables(t *testing.T) {
	for name, want := range map[string]struct{ variable, header bool }{
		"GITHUB_TOKEN":        {true, true},
		"Authorization":       {true, true},
		"X-Api-Keys":          {true, true},
		"GIT_AUTHOR_NAME":     {false, true},
		"XDG_SESSION_DESKTOP": {false, true},
		"X-Hub-Signature-256": {false, true},
		"X-Forwarded-Path":    {false, false},
		"Idempotency-Key":     {true, false},
	} {
		if got := IsSecretName(name); got != want.variable {
			t.Errorf("IsSecretName(%q) = %v", name, got)
		}
		if got := IsSecretHeader(name); got != want.header {
			t.Errorf("IsSecretHeader(%q) = %v", name, got)
		}
	}
}

func TestAPasswordInAURLIsASecretByItself(t *testing.T) {
	m := NewMasker(SecretsOf([]string{"DATABASE_URL=postgres://app:pass%20w%26rd1@db/x", "MAIL=someone@example.com"}))
	const printed = "pass w&rd1, pass%20w&rd1, pass w&amp;rd1, someone"
	if got := m.String(printed); got != "[REDACTED], [REDACTED], [REDACTED], someone" {
		t.Errorf("got %q", got)
	}
}
