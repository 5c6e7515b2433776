package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"harness/status"
)

// TriggerAndKeep is Trigger for a caller that will read the run. The daemon does not prune it until ctx ends.
func (c *Client) TriggerAndKeep(ctx context.Context, name string, event io.Reader) (status.Record, error) {
	return c.postAndKeep(ctx, harnessPath(name)+"/trigger", event)
}

// TakeOver returns a finished run. Until ctx ends, the daemon does not prune it, and starts no run in its tree or conversation.
func (c *Client) TakeOver(ctx context.Context, run status.RunRef) (status.Record, error) {
	return c.hold(ctx, runPath(run)+"/takeover", nil, http.MethodPost, "/takeover")
}

func (c *Client) postAndKeep(ctx context.Context, path string, body any) (status.Record, error) {
	return c.hold(ctx, path, body, http.MethodGet, "")
}

// hold posts to path and holds the reply open. It asks each later controller with that method, at the run's path and suffix.
func (c *Client) hold(ctx context.Context, path string, body any, method, suffix string) (run status.Record, err error) {
	resp, err := c.send(ctx, http.MethodPost, path+"?keep=1", body, nil)
	if err != nil {
		return run, err
	}
	if err := json.NewDecoder(resp.Body).Decode(&run); err != nil {
		_ = resp.Body.Close()
		return run, c.explain(ctx, err)
	}
	go c.keep(ctx, method, runPath(run.Ref())+suffix+"?keep=1", resp)
	return run, nil
}

// keep holds a reply open, and asks for another whenever the controller is replaced.
func (c *Client) keep(ctx context.Context, method, path string, resp *http.Response) {
	for err := error(nil); err == nil || Transient(err); resp, err = c.send(ctx, method, path, nil, nil) {
		if err == nil {
			_, _ = io.Copy(io.Discard, resp.Body)
			_ = resp.Body.Close()
		}
		time.Sleep(100 * time.Millisecond)
	}
}
