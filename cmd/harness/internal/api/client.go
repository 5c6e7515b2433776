package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"harness/status"
)

// MaxBody is the largest request that the daemon takes. It leaves room for the largest
// config file in base64, and for the largest event file that any release has written.
const MaxBody = 160 << 20

// ErrNoDaemon means that nothing listens on the control socket.
var ErrNoDaemon = errors.New("the daemon is not running")

// ErrHungUp means that the connection ended before the reply did, as it may when the controller is replaced.
var ErrHungUp = errors.New("the daemon hung up before it had answered")

var errSilent = errors.New("the daemon has not answered for a minute; its log may say why")

// HasCode reports whether err is the daemon's refusal with that code.
func HasCode(err error, code Code) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Code == code
}

// Transient reports whether err was caused by the controller being replaced, so that a retry may succeed.
func Transient(err error) bool { return errors.Is(err, ErrHungUp) || HasCode(err, CodeUnavailable) }

// Client calls the control API. It is safe for concurrent use.
type Client struct {
	socket    string
	transport *http.Transport
}

// NewClient returns a client of the daemon at socket. It connects at the first call.
func NewClient(socket string) *Client {
	c := &Client{socket: socket}
	// With no idle connections, a request never goes to a controller that has since been replaced.
	c.transport = &http.Transport{DialContext: c.dial, DisableKeepAlives: true, DisableCompression: true}
	return c
}

// CheckSocket explains a socket path that is too long, which the system reports only as "invalid argument".
func CheckSocket(path string) error {
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return fmt.Errorf("%s is too long for a socket, whose path may have %d bytes; name another with --socket or HARNESS_SOCKET", path, limit)
	}
	return nil
}

func (c *Client) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", c.socket)
}

// send returns a successful response, or else an error. body is encoded as JSON, unless it is an io.Reader.
func (c *Client) send(ctx context.Context, method, path string, body any, header http.Header) (*http.Response, error) {
	content, raw := body.(io.Reader)
	if !raw && body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		content = bytes.NewReader(data)
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://harness"+path, content)
	if err != nil {
		return nil, err
	}
	if header != nil {
		req.Header = header
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp, nil
	}
	defer resp.Body.Close()
	refusal := new(Error)
	if json.NewDecoder(resp.Body).Decode(refusal) != nil || refusal.Code == "" {
		return nil, fmt.Errorf("the daemon answered %q; if it is older than this binary, run `harness daemon restart`", resp.Status)
	}
	return nil, refusal
}

// explain turns a connection error into ErrNoDaemon, ErrHungUp or a message with advice.
func (c *Client) explain(ctx context.Context, err error) error {
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case op == nil || op.Op != "dial":
		return fmt.Errorf("%w: %w", ErrHungUp, err)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return ErrNoDaemon
	case CheckSocket(c.socket) != nil:
		return CheckSocket(c.socket)
	}
	return fmt.Errorf("cannot reach the daemon at %s: %w", c.socket, op.Err)
}

// exchange returns the whole of a reply. A query that a restart cuts off is asked again.
func (c *Client) exchange(ctx context.Context, method, path string, body any) ([]byte, http.Header, error) {
	if method != http.MethodGet {
		return c.exchangeOnce(ctx, method, path, body)
	}
	// The keeper holds the socket open even when no controller can start, so a query needs its own timeout.
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errSilent)
	defer cancel()
	for try := 0; ; try++ {
		data, header, err := c.exchangeOnce(ctx, method, path, body)
		if !Transient(err) || try == 5 {
			return data, header, err
		}
		time.Sleep(10 * time.Millisecond << try)
	}
}

func (c *Client) exchangeOnce(ctx context.Context, method, path string, body any) ([]byte, http.Header, error) {
	resp, err := c.send(ctx, method, path, body, nil)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	buf := bytes.NewBuffer(make([]byte, 0, max(resp.ContentLength, 0)+bytes.MinRead))
	if _, err := buf.ReadFrom(resp.Body); err != nil {
		return nil, nil, c.explain(ctx, err)
	}
	return buf.Bytes(), resp.Header, nil
}

func call[T any](ctx context.Context, c *Client, method, path string, body any) (reply T, err error) {
	data, _, err := c.exchange(ctx, method, path, body)
	if err == nil {
		err = json.Unmarshal(data, &reply)
	}
	return reply, err
}

func (c *Client) do(ctx context.Context, method, path string, body any) error {
	_, _, err := c.exchange(ctx, method, path, body)
	return err
}

// segment escapes a name for a URL path. It escapes dots too, so that ".." does not name the parent.
func segment(name string) string { return strings.ReplaceAll(url.PathEscape(name), ".", "%2E") }

func harnessPath(name string) string { return "/v1/harnesses/" + segment(name) }

// query encodes the values that are not zero, with its "?".
func query(values map[string]int64) string {
	q := url.Values{}
	for key, n := range values {
		if n != 0 {
			q.Set(key, strconv.FormatInt(n, 10))
		}
	}
	return "?" + q.Encode()
}

// Daemon returns the daemon's own status.
func (c *Client) Daemon(ctx context.Context) (Daemon, error) {
	return call[Daemon](ctx, c, http.MethodGet, "/v1/daemon", nil)
}

// StopDaemon asks the daemon to stop, and does not wait for it.
func (c *Client) StopDaemon(ctx context.Context) error {
	return c.do(ctx, http.MethodPost, "/v1/daemon/stop", nil)
}

// RestartDaemon asks for a new controller, and does not wait for it.
func (c *Client) RestartDaemon(ctx context.Context, u Upgrade) error {
	return c.do(ctx, http.MethodPost, "/v1/daemon/restart", u)
}

// Reload reads the config again.
func (c *Client) Reload(ctx context.Context, r Reload) (Reloaded, error) {
	return call[Reloaded](ctx, c, http.MethodPost, "/v1/reload", r)
}

// Diff says what a reload would change.
func (c *Client) Diff(ctx context.Context, o Overlay) (Diff, error) {
	return call[Diff](ctx, c, http.MethodPost, "/v1/diff", o)
}

// Harnesses returns every harness by name, and the number of config errors.
func (c *Client) Harnesses(ctx context.Context) (list []status.Harness, configErrors int, err error) {
	doc, configErrors, err := c.HarnessesJSON(ctx)
	if err == nil {
		err = json.Unmarshal(doc, &list)
	}
	return list, configErrors, err
}

// HarnessesJSON is Harnesses for a caller that would only encode the list again.
func (c *Client) HarnessesJSON(ctx context.Context) (doc []byte, configErrors int, err error) {
	doc, header, err := c.exchange(ctx, http.MethodGet, "/v1/harnesses", nil)
	configErrors, _ = strconv.Atoi(header.Get("Harness-Config-Errors"))
	return doc, configErrors, err
}

// Describe returns all that is known of one harness.
func (c *Client) Describe(ctx context.Context, name string) (Description, error) {
	return call[Description](ctx, c, http.MethodGet, harnessPath(name), nil)
}

// Remove removes a scratchpad, or the history of a harness that is no longer declared.
func (c *Client) Remove(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodDelete, harnessPath(name), nil)
}

// Order starts, stops, restarts, pauses or resumes a harness.
func (c *Client) Order(ctx context.Context, name string, verb Verb, o Order) (status.Harness, error) {
	return call[status.Harness](ctx, c, http.MethodPost, harnessPath(name)+"/"+string(verb), o)
}

// Trigger fires a job, with an event file unless that is nil.
func (c *Client) Trigger(ctx context.Context, name string, event io.Reader) (status.Record, error) {
	return call[status.Record](ctx, c, http.MethodPost, harnessPath(name)+"/trigger", event)
}

// Retry queues runs again and returns the new records.
func (c *Client) Retry(ctx context.Context, name string, r Retry) ([]status.Record, error) {
	return call[[]status.Record](ctx, c, http.MethodPost, harnessPath(name)+"/retry", r)
}

// Runs returns the newest records of a harness, or of all when name is "".
func (c *Client) Runs(ctx context.Context, name string, limit int) ([]status.Record, error) {
	q := url.Values{"harness": {name}, "limit": {strconv.Itoa(limit)}}
	return call[[]status.Record](ctx, c, http.MethodGet, "/v1/runs?"+q.Encode(), nil)
}

// Run returns one record.
func (c *Client) Run(ctx context.Context, name string, id int64) (status.Record, error) {
	return call[status.Record](ctx, c, http.MethodGet, fmt.Sprintf("%s/runs/%d", harnessPath(name), id), nil)
}

// WaitRun returns a record once it is finished, however often the controller is replaced meanwhile.
func (c *Client) WaitRun(ctx context.Context, name string, id int64) (r status.Record, err error) {
	for {
		data, _, err := c.exchangeOnce(ctx, http.MethodGet, fmt.Sprintf("%s/runs/%d?wait=1", harnessPath(name), id), nil)
		if err == nil {
			err = json.Unmarshal(data, &r)
		}
		if !Transient(err) {
			return r, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Triggers returns the status of every source.
func (c *Client) Triggers(ctx context.Context) ([]status.Source, error) {
	return call[[]status.Source](ctx, c, http.MethodGet, "/v1/triggers", nil)
}

// Usage returns the totals of the last days.
func (c *Client) Usage(ctx context.Context, days int) ([]status.DayUsage, error) {
	return call[[]status.DayUsage](ctx, c, http.MethodGet, "/v1/usage?days="+strconv.Itoa(days), nil)
}

// Screen returns the lines that a process shows. It fails with CodeNotFound when
// the process has no emulator. A run of 0 is the current one.
func (c *Client) Screen(ctx context.Context, name string, run int64) ([]string, error) {
	return call[[]string](ctx, c, http.MethodGet, harnessPath(name)+"/screen"+query(map[string]int64{"run": run}), nil)
}

// Up registers a project.
func (c *Client) Up(ctx context.Context, p Project) (Diff, error) {
	return call[Diff](ctx, c, http.MethodPost, "/v1/projects", p)
}

// Down stops and forgets a project.
func (c *Client) Down(ctx context.Context, project string) (Diff, error) {
	return call[Diff](ctx, c, http.MethodDelete, "/v1/projects/"+segment(project), nil)
}

// AddScratchpad starts an unsaved harness.
func (c *Client) AddScratchpad(ctx context.Context, s Scratchpad) (status.Harness, error) {
	return call[status.Harness](ctx, c, http.MethodPost, "/v1/scratchpads", s)
}

// Profiles returns every profile.
func (c *Client) Profiles(ctx context.Context) ([]Profile, error) {
	return call[[]Profile](ctx, c, http.MethodGet, "/v1/profiles", nil)
}

// UseProfile makes one profile the only one that counts.
func (c *Client) UseProfile(ctx context.Context, name string) ([]Profile, error) {
	return call[[]Profile](ctx, c, http.MethodPost, "/v1/profiles/"+segment(name)+"/use", nil)
}
