package channel

import (
	"bytes"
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
	protocolVersion = "2025-11-25"
	capability      = "claude/channel"
	callTimeout     = 30 * time.Second
	eventStream     = "text/event-stream"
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
// errors hold nothing that the server wrote.
type client struct {
	url    string
	header map[string]string
	session
}

// statusError is an answer other than a success.
type statusError int

func (code statusError) Error() string {
	text := fmt.Sprintf("the server answered %d %s", int(code), http.StatusText(int(code)))
	switch {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return text + "; check the channel's headers"
	case code == http.StatusMethodNotAllowed:
		return text + "; it must serve MCP over Streamable HTTP, with a stream on GET"
	case code == http.StatusNotFound || code < http.StatusBadRequest:
		return text + "; check the channel's url"
	}
	return text
}

func (c *client) call(ctx context.Context, method string, body []byte) (*http.Response, error) {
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
	resp, err := source.Call(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		_ = resp.Body.Close()
		return nil, statusError(resp.StatusCode)
	}
	return resp, nil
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
	result, err := readResult(resp)
	if err != nil {
		return err
	}
	offered := result.Get("capabilities.experimental." + gjson.Escape(capability))
	if offered.Type == gjson.Null || offered.Type == gjson.False {
		return fmt.Errorf("the server does not advertise capabilities.experimental[%q], so it is no channel", capability)
	}
	c.Epoch = rand.Text()
	c.Protocol = result.Get("protocolVersion").Str
	if _, err := time.Parse(time.DateOnly, c.Protocol); err != nil {
		c.Protocol = ""
		return errors.New("the server named no MCP protocol version")
	}
	return c.post(ctx, &jsonrpc.Request{Method: "notifications/initialized"})
}

var errNotMCP = errors.New("the answer is not MCP; check the channel's url")

// readResult finds the result of a call in an answer of either form.
func readResult(resp *http.Response) (gjson.Result, error) {
	var response *jsonrpc.Response
	if isStream(resp) {
		for fs := newFrames(resp.Body); response == nil; {
			f, err := fs.next()
			if err != nil {
				return gjson.Result{}, fmt.Errorf("no answer: %w", err)
			}
			response, _ = decode(f.data).(*jsonrpc.Response)
		}
	} else {
		data, err := io.ReadAll(io.LimitReader(resp.Body, maxFrame))
		if err != nil {
			return gjson.Result{}, fmt.Errorf("no answer: %w", err)
		}
		response, _ = decode(data).(*jsonrpc.Response)
		if response == nil {
			return gjson.Result{}, errNotMCP
		}
	}
	if refused, ok := errors.AsType[*jsonrpc.Error](response.Error); ok {
		return gjson.Result{}, fmt.Errorf("the server refused with JSON-RPC error %d", refused.Code)
	}
	return gjson.ParseBytes(response.Result), nil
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
