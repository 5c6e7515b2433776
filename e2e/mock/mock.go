// Package mock is a model server for tests. It speaks enough of the Anthropic
// Messages, OpenAI Chat and OpenAI Responses protocols for the real agent CLIs.
package mock

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// Every answer reports this usage. Input leaves out the cached tokens.
const (
	InputTokens  = 100
	CachedTokens = 30
	OutputTokens = 20
)

// Request is a model call.
type Request struct {
	Model string
	// Texts is what the user's messages say, a block at a time.
	Texts []string
	// Shell is the name of the CLI's shell tool. A call for a title offers none.
	Shell string
	// Results counts the tool results in the conversation.
	Results int
}

// Says reports whether the user's messages contain text.
func (r Request) Says(text string) bool {
	return slices.ContainsFunc(r.Texts, func(t string) bool { return strings.Contains(t, text) })
}

// Reply is an HTTP error if Status is set, a call of the shell tool if Command is,
// a call of another if Tool is, and else Text.
type Reply struct {
	Status int
	Header http.Header
	// Error is added to the error object of the body.
	Error map[string]any

	Command   string
	Tool      string
	Arguments map[string]any
	Text      string
	// MoreInput is reported on top of InputTokens, so that a conversation seems to fill its context.
	MoreInput int
}

// RunThenSay is the usual script: one tool call, and then text.
func RunThenSay(r Request, command, text string) Reply {
	if r.Shell != "" && r.Results == 0 {
		return Reply{Command: command}
	}
	return Reply{Text: text}
}

// Server is an http.Handler that answers as Script says.
type Server struct {
	Script func(Request) Reply

	mu       sync.Mutex
	requests []Request
}

// Requests returns the calls so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

type object = map[string]any

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := map[string]func(call){"/v1/messages": messages, "/v1/chat/completions": chat, "/v1/responses": responses}[r.URL.Path]
	body, err := io.ReadAll(r.Body)
	if answer == nil || r.Method != http.MethodPost || err != nil {
		http.NotFound(w, r)
		return
	}
	request := parse(gjson.ParseBytes(body))
	s.mu.Lock()
	s.requests = append(s.requests, request)
	serial := len(s.requests)
	s.mu.Unlock()

	reply := s.Script(request)
	maps.Copy(w.Header(), reply.Header)
	if reply.Status == 0 {
		w.Header().Set("Content-Type", "text/event-stream")
		answer(call{w, request, reply, serial})
		return
	}
	kind := map[int]string{http.StatusUnauthorized: "authentication_error", http.StatusTooManyRequests: "rate_limit_error"}[reply.Status]
	failure := object{"type": cmp.Or(kind, "api_error"), "message": "the mock says no"}
	maps.Copy(failure, reply.Error)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(reply.Status)
	fmt.Fprint(w, encode(object{"type": "error", "error": failure}))
}

// parse reads a request of any of the three protocols.
func parse(body gjson.Result) Request {
	r := Request{Model: body.Get("model").Str}
	for _, tool := range body.Get("tools").Array() {
		if name := cmp.Or(tool.Get("name").Str, tool.Get("function.name").Str); strings.EqualFold(name, "bash") || name == "exec_command" {
			r.Shell = name
		}
	}
	for _, m := range slices.Concat(body.Get("messages").Array(), body.Get("input").Array()) {
		role := m.Get("role").Str
		if role == "tool" || m.Get("type").Str == "function_call_output" {
			r.Results++
		}
		if role != "user" {
			continue
		}
		for _, block := range m.Get("content").Array() {
			if block.Get("type").Str == "tool_result" {
				r.Results++
			} else {
				r.Texts = append(r.Texts, cmp.Or(block.Str, block.Get("text").Str))
			}
		}
	}
	return r
}

func encode(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(data)
}
