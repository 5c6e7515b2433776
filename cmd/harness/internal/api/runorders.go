package api

import (
	"context"
	"fmt"
	"net/http"

	"harness/status"
)

// With Stop, the orders of POST /v1/harnesses/{name}/runs/{id}/{verb}.
const (
	Approve Verb = "approve"
	Reject  Verb = "reject"
	Dismiss Verb = "dismiss"
)

// Reply is the body of POST /v1/harnesses/{name}/runs/{id}/reply.
type Reply struct {
	Text string `json:"text"`
}

func runPath(run status.RunRef) string {
	return fmt.Sprintf("%s/runs/%d", harnessPath(run.Harness), run.ID)
}

// OrderRun approves, rejects, dismisses or stops one run, and returns its record. A stop waits for its end, unless o says not to.
func (c *Client) OrderRun(ctx context.Context, run status.RunRef, verb Verb, o Order) (status.Record, error) {
	return call[status.Record](ctx, c, http.MethodPost, runPath(run)+"/"+string(verb), o)
}

// Reply queues a run that goes on with an earlier one's conversation, and returns the new record.
func (c *Client) Reply(ctx context.Context, run status.RunRef, text string) (status.Record, error) {
	return call[status.Record](ctx, c, http.MethodPost, runPath(run)+"/reply", Reply{Text: text})
}

// ReplyAndKeep is Reply for a caller that will read the new run. The daemon does not prune it until ctx ends.
func (c *Client) ReplyAndKeep(ctx context.Context, run status.RunRef, text string) (status.Record, error) {
	return c.postAndKeep(ctx, runPath(run)+"/reply", Reply{Text: text})
}
