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

func (c *Client) postAndKeep(ctx context.Context, path string, body any) (run status.Record, err error) {
	resp, err := c.send(ctx, http.MethodPost, path+"?keep=1", body, nil)
	if err != nil {
		return run, err
	}
	if err := json.NewDecoder(resp.Body).Decode(&run); err != nil {
		_ = resp.Body.Close()
		return run, c.explain(ctx, err)
	}
	go c.keep(ctx, run.Ref(), resp)
	return run, nil
}

// keep holds a reply open, and asks for another whenever the controller is replaced.
func (c *Client) keep(ctx context.Context, run status.RunRef, resp *http.Response) {
	path := runPath(run) + "?keep=1"
	for err := error(nil); err == nil || Transient(err); resp, err = c.send(ctx, http.MethodGet, path, nil, nil) {
		if err == nil {
			_, _ = io.Copy(io.Discard, resp.Body)
			_ = resp.Body.Close()
		}
		time.Sleep(100 * time.Millisecond)
	}
}
