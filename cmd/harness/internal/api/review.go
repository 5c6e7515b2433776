package api

import (
	"context"
	"net/http"
)

// Review is the reply to POST /v1/projects/review: what registering the project would put in force, with secrets masked.
type Review struct {
	// InForce says that the project is up with these very files.
	InForce bool `json:"in_force"`
	// Harnesses holds each one whole, as if it were added.
	Harnesses []TableChange `json:"harnesses"`
	// Files holds the prompt, template and env files that they name.
	Files []NamedFile `json:"files"`
	// Changes holds the differences from what is in force, and is empty for a project that is not up.
	Changes []TableChange `json:"changes"`
	Digest  string        `json:"digest"`
}

// NamedFile is a file's text, or for an env file a line for each variable.
type NamedFile struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

// Review returns what Up would put in force, and applies nothing.
func (c *Client) Review(ctx context.Context, p Project) (Review, error) {
	return call[Review](ctx, c, http.MethodPost, "/v1/projects/review", p)
}
