package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"harness/status"
)

// Follow reads the change feed until ctx ends, a callback fails or there is no
// daemon (ErrNoDaemon). It subscribes again when the controller is replaced.
// Changes in between are not replayed, so subscribed is called at each
// subscription, before its first change: that is the time to read the status afresh.
func (c *Client) Follow(ctx context.Context, subscribed func() error, changed func(status.Change) error) error {
	for {
		if err := c.followOnce(ctx, subscribed, changed); !Transient(err) {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (c *Client) followOnce(ctx context.Context, subscribed func() error, changed func(status.Change) error) error {
	resp, err := c.send(ctx, http.MethodGet, "/v1/events", nil, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	err = subscribed()
	for dec := json.NewDecoder(resp.Body); err == nil; {
		var change status.Change
		if err := dec.Decode(&change); err != nil {
			return c.explain(ctx, err)
		}
		err = changed(change)
	}
	return err
}

// AttachOptions chooses the process and describes the viewer. A Run of 0 is the current one.
type AttachOptions struct {
	Run        int64
	ReadOnly   bool
	Cols, Rows int
}

// Attach returns a connection that speaks the attach protocol. It fails with
// CodeConflict when the harness has no process.
func (c *Client) Attach(ctx context.Context, name string, o AttachOptions) (io.ReadWriteCloser, error) {
	q := map[string]int64{"run": o.Run, "cols": int64(o.Cols), "rows": int64(o.Rows)}
	if o.ReadOnly {
		q["ro"] = 1
	}
	upgrade := http.Header{"Connection": {"Upgrade"}, "Upgrade": {"harness-attach"}}
	resp, err := c.send(ctx, http.MethodGet, harnessPath(name)+"/attach"+query(q), nil, upgrade)
	if err != nil {
		return nil, err
	}
	conn, ok := resp.Body.(io.ReadWriteCloser)
	if !ok {
		_ = resp.Body.Close()
		return nil, errors.New("the daemon did not switch to the attach protocol")
	}
	return conn, nil
}
