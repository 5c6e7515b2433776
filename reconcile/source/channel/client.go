package channel

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"harness/reconcile/source"
)

const (
	capability  = "claude/channel"
	callTimeout = 30 * time.Second
	eventStream = "text/event-stream"
)

// session is what it takes to resume a stream. The zero value is no session.
type session struct {
	// Epoch is a random id of our own. It tells sessions apart when the server gives them no id.
	Epoch    string `json:"epoch,omitempty"`
	ID       string `json:"id,omitempty"`
	Protocol string `json:"protocol,omitempty"`
	LastID   string `json:"last_event_id,omitempty"`
}

// client speaks the listening half of MCP's Streamable HTTP transport. Its
// errors hold nothing that the server wrote, but for the dates that name its revisions.
type client struct {
	url    string
	header map[string]string
	// retry is the wait before a reconnection that the server last asked for, on any stream; or 0.
	retry time.Duration
	session
}

// statusOf returns the HTTP status with which the server refused, or 0.
func statusOf(err error) int {
	refusal, _ := errors.AsType[source.StatusError](err)
	return refusal.Code
}

// checkStatus returns the error of an answer other than a success, with its likely fix.
func checkStatus(resp *http.Response) error {
	err := source.CheckStatus(resp)
	switch code := resp.StatusCode; {
	case err == nil:
		return nil
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fmt.Errorf("%w; check the channel's headers", err)
	case code == http.StatusMethodNotAllowed:
		return fmt.Errorf("%w; it must serve MCP over Streamable HTTP, with a stream on GET", err)
	case code == http.StatusNotFound || code < http.StatusBadRequest:
		return fmt.Errorf("%w; check the channel's url", err)
	}
	return err
}

// call makes a request, and returns its answer if that is a success.
func (c *client) call(ctx context.Context, method string, body []byte) (*http.Response, error) {
	req, err := c.newRequest(ctx, method, body)
	if err != nil {
		return nil, err
	}
	resp, err := source.Call(req)
	if err != nil {
		return nil, err
	}
	if err := checkStatus(resp); err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

func (c *client) newRequest(ctx context.Context, method string, body []byte) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the channel's url is malformed")
	}
	for name, value := range c.header {
		req.Header.Set(name, value)
	}
	set := func(name, value string) {
		if value != "" {
			req.Header.Set(name, value)
		}
	}
	set("Mcp-Session-Id", c.ID)
	set("Mcp-Protocol-Version", c.Protocol)
	if method == http.MethodGet {
		set("Accept", eventStream)
		set("Last-Event-ID", c.LastID)
	} else {
		set("Accept", "application/json, "+eventStream)
		set("Content-Type", "application/json")
	}
	return req, nil
}

// post sends a message that has no answer.
func (c *client) post(ctx context.Context, m jsonrpc.Message) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, err := jsonrpc.EncodeMessage(m)
	if err != nil {
		return err
	}
	resp, err := c.call(ctx, http.MethodPost, body)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

const initializeRequest = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"` + protocolVersion +
	`","capabilities":{},"clientInfo":{"name":"harness","version":"1"}}}`

// initialize starts a session. After a failure there is none.
func (c *client) initialize(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	c.session = session{}
	resp, err := c.call(ctx, http.MethodPost, []byte(initializeRequest))
	if err != nil {
		return fmt.Errorf("initialize: %w", err)
	}
	defer func() {
		_ = resp.Body.Close()
		if err != nil {
			c.end(ctx)
			err = fmt.Errorf("initialize: %w", err)
		}
	}()
	c.ID = resp.Header.Get("Mcp-Session-Id")
	response, err := c.readResponse(ctx, resp)
	if err != nil {
		return err
	}
	if refused, ok := errors.AsType[*jsonrpc.Error](response.Error); ok {
		return fmt.Errorf("%w %d", errRefused, refused.Code)
	}
	result := gjson.ParseBytes(response.Result)
	revision := result.Get("protocolVersion").Str
	if !isRevision(revision) {
		return errors.New("the server named no MCP protocol version")
	}
	if !isSpoken(revision) {
		return revisionError{revision}
	}
	offered := result.Get("capabilities.experimental." + gjson.Escape(capability))
	if offered.Type == gjson.Null || offered.Type == gjson.False {
		return fmt.Errorf("the server does not advertise capabilities.experimental[%q], so it is no channel", capability)
	}
	c.Epoch = rand.Text()
	c.Protocol = revision
	return c.post(ctx, &jsonrpc.Request{Method: "notifications/initialized"})
}

var (
	errNotMCP  = errors.New("the answer is not MCP; check the channel's url")
	errRefused = errors.New("the server refused with JSON-RPC error")
)

// readResponse finds the response to a call in an answer of either form.
func (c *client) readResponse(ctx context.Context, resp *http.Response) (*jsonrpc.Response, error) {
	if isStream(resp) {
		return c.awaitResponse(ctx, resp.Body)
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxFrame))
	if err != nil {
		return nil, fmt.Errorf("no answer: %w", err)
	}
	if response, ok := decode(data).(*jsonrpc.Response); ok {
		return response, nil
	}
	return nil, errNotMCP
}

// awaitResponse reads a call's own stream, and resumes it if the server ends it before the response.
func (c *client) awaitResponse(ctx context.Context, stream io.ReadCloser) (*jsonrpc.Response, error) {
	// The event ids of this stream are not those of the stream that is listened to.
	poller := *c
	for fs := newFrames(stream); ; {
		f, err := fs.next()
		c.retry = cmp.Or(fs.retry, c.retry)
		response, _ := decode(f.data).(*jsonrpc.Response)
		if err == nil && response == nil {
			poller.LastID = cmp.Or(f.id, poller.LastID)
			continue
		}
		_ = stream.Close()
		if response != nil {
			return response, nil
		}
		if !errors.Is(err, io.EOF) || poller.LastID == "" {
			return nil, fmt.Errorf("no answer: %w", err)
		}
		sleep(ctx, pollDelay(c.retry))
		if stream, err = poller.open(ctx); err != nil {
			return nil, fmt.Errorf("no answer: %w", err)
		}
		fs = newFrames(stream)
	}
}

// decode returns nil for anything but a message. Valid also bounds the nesting.
func decode(data []byte) jsonrpc.Message {
	if !json.Valid(data) {
		return nil
	}
	m, err := jsonrpc.DecodeMessage(data)
	if err != nil {
		return nil
	}
	return m
}

func isStream(resp *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), eventStream)
}

// open returns the server's stream, from just after the last event seen. It has
// no deadline, since some servers send not even headers before their first
// event; TCP keep-alives notice one that has gone.
func (c *client) open(ctx context.Context) (io.ReadCloser, error) {
	resp, err := c.call(ctx, http.MethodGet, nil)
	if err != nil {
		return nil, err
	}
	if !isStream(resp) {
		_ = resp.Body.Close()
		return nil, errNotMCP
	}
	return resp.Body, nil
}

// answer replies to a request from the server. A listener can do nothing but a ping.
func (c *client) answer(ctx context.Context, req *jsonrpc.Request) error {
	reply := &jsonrpc.Response{ID: req.ID, Result: json.RawMessage("{}")}
	if req.Method != "ping" {
		refusal := &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "this client only listens"}
		reply = &jsonrpc.Response{ID: req.ID, Error: refusal}
	}
	return c.post(ctx, reply)
}

// end forgets the session, and tells the server if it can be reached.
func (c *client) end(ctx context.Context) {
	if c.ID != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if resp, err := c.call(ctx, http.MethodDelete, nil); err == nil {
			_ = resp.Body.Close()
		}
	}
	c.session = session{}
}
