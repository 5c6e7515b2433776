package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"harness/status"
)

// TriggerAndKeep is Trigger for a caller that will read the run. The daemon does not prune it until ctx ends.
func (c *Client) TriggerAndKeep(ctx context.Context, name string, event io.Reader) (run status.Record, err error) {
	resp, err := c.send(ctx, http.MethodPost, harnessPath(name)+"/trigger?keep=1", event, nil)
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
	path := fmt.Sprintf("%s/runs/%d?keep=1", harnessPath(run.Harness), run.ID)
	for err := error(nil); err == nil || Transient(err); resp, err = c.send(ctx, http.MethodGet, path, nil, nil) {
		if err == nil {
			_, _ = io.Copy(io.Discard, resp.Body)
			_ = resp.Body.Close()
		}
		time.Sleep(100 * time.Millisecond)
	}
}
