package event

import (
	"encoding/base64"
	"strings"
)

// Scheme is how a webhook authenticates its sender.
type Scheme string

// The values of a webhook's verify key.
const (
	GitHub           Scheme = "github"
	Gitea            Scheme = "gitea"
	GitLab           Scheme = "gitlab"
	StandardWebhooks Scheme = "standard-webhooks"
	HMACSHA256       Scheme = "hmac-sha256"
	Bearer           Scheme = "bearer"
)

// Schemes lists every scheme.
var Schemes = []Scheme{GitHub, Gitea, GitLab, StandardWebhooks, HMACSHA256, Bearer}

// IsForge reports whether the scheme's payloads have a known shape. The other
// schemes are opaque: nothing is read from their bodies but an event's name.
func (s Scheme) IsForge() bool { return s == GitHub || s == Gitea || s == GitLab }

// signingPrefix starts a secret of Standard Webhooks.
const signingPrefix = "whsec_"

// IsStandard reports whether a source with this secret is proved as Standard Webhooks describes.
func (s Scheme) IsStandard(secret string) bool {
	return s == StandardWebhooks || s == GitLab && strings.HasPrefix(secret, signingPrefix)
}

// SigningKey decodes a secret of Standard Webhooks, whose prefix may be left out.
func SigningKey(secret string) ([]byte, error) {
	return base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, signingPrefix))
}

// Yields reports whether a delivery can give a value for a template path such
// as "event.repo". An actor also takes a source with trusted_actors.
func (s Scheme) Yields(path string) bool {
	switch strings.TrimPrefix(path, "event.") {
	case "file", "id", "kind", "source", "received_at", "name":
		return true
	case "action", "repo", "number", "url", "sha", "actor", "title", "body", "comment", "ref":
		return s.IsForge()
	}
	return false
}
