package channel

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"harness/reconcile/source"
	"harness/status"
)

const (
	// After an outage longer than this, the catch_up harnesses fire.
	longOutage = time.Minute
	// A stream that lasted this long resets the back-off.
	stableAfter = 10 * time.Second
	// maxResumeFailures is how often resuming a session may fail before a new one is started.
	maxResumeFailures = 3
	// minPollDelay keeps a server that ends each stream at once from causing a busy loop.
	minPollDelay = 100 * time.Millisecond

	cursorVersion = 1
)

// link is the connection to one channel, kept up by one goroutine.
type link struct {
	source string
	sink   Sink
	log    logr.Logger
	tally  *source.Tally
	stop   context.CancelCauseFunc
	done   chan struct{}

	client   client
	lost     time.Time // when the stream ended, by the wall clock so that suspend counts; zero if there never was one
	failures int       // since the stream last did any good

	mu      sync.Mutex
	state   status.SourceState
	problem string
}

// cursor is the stored state from which the next controller resumes the stream.
type cursor struct {
	Version int `json:"version"`
	// Server is a digest of the URL and headers, so that a session is never offered to another server.
	Server  string    `json:"server"`
	Session session   `json:"session"`
	Left    time.Time `json:"left,omitzero"`
}

func (k *link) run(ctx context.Context) {
	k.restore()
	for ctx.Err() == nil {
		resuming := k.client.Epoch != ""
		err := k.listen(ctx)
		if ctx.Err() != nil {
			break
		}
		if errors.Is(err, errEnded) && (k.client.retry > 0 || k.client.LastID != "") {
			k.awaitPoll(ctx)
			continue
		}
		k.failures++
		code := statusOf(err)
		// Servers built from the SDK's own examples say 400 where the specification says 404.
		gone := code == http.StatusNotFound || code == http.StatusBadRequest || code == http.StatusGone
		refused := code == http.StatusConflict || code == http.StatusInternalServerError
		if gone || (refused && k.failures > maxResumeFailures) {
			k.client.end(ctx)
		}
		if gone && resuming {
			continue
		}
		k.setState(status.SourceDown, k.client.explain(ctx, err).Error())
		sleep(ctx, max(source.RetryDelay(k.failures, err), k.client.retry))
	}
	if errors.Is(context.Cause(ctx), errRetired) {
		k.client.end(ctx)
	}
	k.save(k.lost)
}

var errEnded = errors.New("the server ended the stream")

// awaitPoll waits after a server has ended a stream that it means to be resumed. That is no failure.
func (k *link) awaitPoll(ctx context.Context) {
	k.failures = 0
	delay := pollDelay(k.client.retry)
	sleep(ctx, delay)
	// Where the server can replay what was missed, the wait that it asked for is no outage.
	if k.client.LastID != "" {
		k.lost = k.lost.Add(delay)
	}
}

// pollDelay is the wait before a stream is resumed, given the server's retry field or 0.
func pollDelay(retry time.Duration) time.Duration {
	return max(cmp.Or(retry, time.Second), minPollDelay)
}

// listen follows the server's stream until it ends, and says why it did.
func (k *link) listen(ctx context.Context) error {
	if k.client.Epoch == "" {
		if err := k.client.initialize(ctx); err != nil {
			return err
		}
	}
	stream, err := k.client.open(ctx)
	if err != nil {
		return fmt.Errorf("open the stream: %w", err)
	}
	opened := time.Now()
	defer func() {
		_ = stream.Close()
		k.lost = time.Now().Round(0)
		if time.Since(opened) > stableAfter {
			k.failures = 0
		}
	}()
	if k.lost.IsZero() || time.Since(k.lost) > longOutage {
		k.sink.CatchUp(k.source)
	}
	k.save(time.Time{})
	k.setState(status.SourceConnected, "")

	for fs := newFrames(stream); ; {
		f, err := fs.next()
		k.client.retry = cmp.Or(fs.retry, k.client.retry)
		if errors.Is(err, io.EOF) {
			return errEnded
		}
		if err != nil {
			return fmt.Errorf("read the stream: %w", err)
		}
		if err := k.handle(ctx, f); err != nil {
			return err
		}
		if f.id != "" {
			k.client.LastID, k.failures = f.id, 0
			k.save(time.Time{})
		}
	}
}

func (k *link) server() string { return digest(k.client.url, fmt.Sprint(k.client.header)) }

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}

func (k *link) restore() {
	var c cursor
	if json.Unmarshal([]byte(k.sink.Cursor(k.source)), &c) != nil || c.Version != cursorVersion || c.Server != k.server() {
		return
	}
	k.client.session = c.Session
	// Where the server can replay what was missed, a handover is only a short outage.
	if c.Session.LastID != "" {
		k.lost = c.Left
	}
}

func (k *link) save(left time.Time) {
	data, err := json.Marshal(cursor{Version: cursorVersion, Server: k.server(), Session: k.client.session, Left: left})
	if err != nil {
		k.log.Error(err, "cannot save the channel's place", "source", k.source)
		return
	}
	k.sink.SaveCursor(k.source, string(data))
}

func (k *link) setState(state status.SourceState, problem string) {
	k.mu.Lock()
	changed := state != k.state
	k.state, k.problem = state, problem
	k.mu.Unlock()
	switch {
	case changed && state == status.SourceConnected:
		k.log.Info("channel connected", "source", k.source)
	case changed:
		k.log.Info("channel down", "level", "warn", "source", k.source, "reason", problem)
	}
}

func (k *link) describe(src *status.Source) {
	k.mu.Lock()
	defer k.mu.Unlock()
	src.State = k.state
	if k.problem != "" {
		src.LastError = k.problem
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
