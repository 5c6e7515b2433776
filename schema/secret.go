package schema

import (
	"fmt"
	"strings"
)

const (
	// minSecretLength is the least that a secret which guards a port may have, in bytes.
	minSecretLength = 8
	// AdvisedSecretLength is the length under which doctor warns.
	AdvisedSecretLength = 16
)

// CheckSecretLength refuses a secret that an outsider could guess. Its error follows the secret's name.
func CheckSecretLength(secret []byte) error {
	if len(secret) < minSecretLength {
		return fmt.Errorf("is shorter than %d bytes, so anyone could guess it; "+
			"make one with `openssl rand -hex 32`, and give it to the sender too", minSecretLength)
	}
	return nil
}

// TokenIn returns the token that a token file holds.
func TokenIn(data []byte) []byte { return []byte(strings.TrimSpace(PromptText(data))) }

func (d *decoder) checkTokenFile(key, path string) {
	if !d.set(key) {
		return
	}
	data, ok := d.read(key, path, false)
	if err := CheckSecretLength(TokenIn(data)); ok && err != nil {
		d.fail(key, "%s: the token in %q %v", key, path, err)
	}
}
