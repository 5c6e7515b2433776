package status

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"

	"harness/schema/event"
)

// SubjectKey stands for a subject in a record, which must not name it. It is a keyed hash of the repository,
// followed by one of the number if there is one. So a repository's key is a prefix of those of its pull requests.
func SubjectKey(secret []byte, s event.Subject) string {
	hash := func(text string) string {
		mac := hmac.New(sha256.New, secret)
		mac.Write([]byte("subject " + text))
		return hex.EncodeToString(mac.Sum(nil)[:8])
	}
	repo := strings.ToLower(s.Repo)
	if s.Number == 0 {
		return hash(repo)
	}
	return hash(repo) + hash(repo+"#"+strconv.Itoa(s.Number))
}
