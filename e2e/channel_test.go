package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"harness/e2e/rig"
)

const channelToken = "canary-channel-token"

func channelConfig(r *rig.Rig, url, args, more string) string {
	r.Write("channel.env", "TOKEN="+channelToken+"\n")
	return fmt.Sprintf(`[channel.bell]
url = %q
headers = { Authorization = "Bearer ${TOKEN}" }
env_file = "~/channel.env"
[harness.job]
harness = "command"
argv = ["probe", "record=job", "--", %s]
triggers = ["channel.bell"]
%s
`, url, args, more)
}

// plainChannel is the least that a channel can be: no session and no event ids.
// It notifies with the params that it is sent.
func plainChannel(t *testing.T) (url string, notify chan<- string) {
	params := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "Bearer "+channelToken {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		var call struct{ ID json.RawMessage }
		if json.NewDecoder(req.Body).Decode(&call) == nil {
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-06-18","capabilities":{"experimental":{"claude/channel":{}}}}}`, call.ID)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for http.NewResponseController(w).Flush() == nil {
			select {
			case p := <-params:
				fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/claude/channel\",\"params\":%s}\n\n", p)
			case <-req.Context().Done():
				return
			}
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, params
}

func TestREQ8AValueStartingWithADash(t *testing.T) {
	t.Parallel()
	url, notify := plainChannel(t)
	r := rig.New(t)
	r.Start(channelConfig(r, url, `"{{event.meta.todo_id?}}", "{{event.meta.queue}}"`, ""))
	notify <- `{"content":"x","meta":{"todo_id":"--help","queue":"q1"}}`
	wantRendered(t, r, "job", 1, "", "q1")
	e := readEventFile(r, "job", 1)
	if typed, _ := e.Typed["meta"].(map[string]any); !maps.Equal(typed, map[string]any{"queue": "q1"}) || e.Channel.Meta["todo_id"] != "--help" {
		t.Errorf("the event is %+v", e)
	}
}

func TestChannelFiresFiltersFencesAndSaysWhyItIsDown(t *testing.T) {
	t.Parallel()
	url, notify := plainChannel(t)
	r := rig.New(t)
	config := channelConfig(r, url, `"{{prompt}}"`, openFence+`
prompt_template = "{{untrusted event.content}}"
match = { "meta.queue" = ["builds"] }`)
	r.Write("channel.env", "TOKEN=stale-token\n")
	r.Start(config)
	if s := waitSourceState(r, "channel.bell", "down"); !strings.Contains(s.LastError, "401") {
		t.Errorf("the error is %q", s.LastError)
	}
	waitMetric(r, `harness_trigger_source_up{source="channel.bell"}`, "0")

	r.Write("channel.env", "TOKEN="+channelToken+"\n")
	notify <- `{"content":"canary-other","meta":{"queue":"docs"}}`
	notify <- `{"content":["canary-dropped"]}`
	notify <- `{"content":"canary-content","meta":{"queue":"builds","who":"canary-meta"}}`
	if run := r.WaitRun("job", 1, "success"); run.Trigger != "channel" || run.Source != "channel.bell" {
		t.Errorf("the record is %+v", run)
	}
	if prompt := r.Probes("job", 1)[0].Args()[0]; !strings.Contains(prompt, "\ncanary-content\n</untrusted-data") {
		t.Errorf("the prompt is %q", prompt)
	}
	waitSource(r, "channel.bell", "to count each message", func(s triggerSource) bool {
		return s.State == "connected" && maps.Equal(s.Events, map[string]int{"ignored": 1, "dropped": 1, "fired": 1})
	})
	wantUnrecorded(t, r, "job", "canary-other", "canary-dropped", "canary-content", "canary-meta", channelToken)
}

// sdkChannel starts testdata/mcp/server.js, and returns a way to give it orders.
func sdkChannel(t *testing.T) (url string, order func(path, body string) string) {
	node, dir := rig.Need(t, "node"), filepath.Join(rig.Root(), "e2e/testdata/mcp")
	if _, err := os.Stat(filepath.Join(dir, "node_modules/@modelcontextprotocol/sdk")); err != nil {
		t.Skip("the MCP TypeScript SDK is not installed; run npm ci --prefix e2e/testdata/mcp")
	}
	cmd := exec.Command(node, filepath.Join(dir, "server.js"), channelToken)
	cmd.Stderr = t.Output()
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { stdin.Close(); cmd.Wait() })
	var port int
	if _, err := fmt.Fscan(stdout, &port); err != nil {
		t.Fatal(err)
	}
	base := fmt.Sprint("http://127.0.0.1:", port)
	client := &http.Client{Timeout: rig.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	return base + "/mcp", func(path, body string) string {
		t.Helper()
		resp, err := client.Post(base+path, "application/json", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		answer, _ := io.ReadAll(resp.Body)
		return string(answer)
	}
}

func TestChannelOnTheTypeScriptSDK(t *testing.T) {
	t.Parallel()
	url, order := sdkChannel(t)
	r := rig.New(t)
	config := channelConfig(r, url, `"{{event.meta.n}}"`, "") + `[harness.sweep]
harness = "command"
argv = ["probe"]
triggers = ["channel.bell"]
catch_up = true
match = { "meta.n" = ["none"] }`
	sent := 0
	ring := func() {
		sent++
		order("/notify", fmt.Sprintf(`{"content":"ring","meta":{"n":"%d"}}`, sent))
	}
	heard := func(sessions string) {
		t.Helper()
		r.WaitRun("job", sent, "success")
		for n := 1; n <= sent; n++ {
			wantRendered(t, r, "job", n, fmt.Sprint(n))
		}
		if got := order("/sessions", "{}"); got != sessions {
			t.Fatalf("after %d events there were %s sessions, want %s", sent, got, sessions)
		}
	}
	r.Start(config)
	waitSourceState(r, "channel.bell", "connected")
	if run := r.WaitRun("sweep", 1, "success"); run.Trigger != "catch_up" {
		t.Errorf("the record is %+v", run)
	}
	ring()
	if answer := order("/ping", "{}"); answer != "{}" {
		t.Errorf("a ping got %s", answer)
	}
	r.Save(strings.Replace(config, "url =", "description = \"edited\"\nurl =", 1))
	r.OK("reload")
	ring()
	heard("1")

	r.OK("daemon", "restart")
	ring()
	heard("1")
	if runs := r.Runs("sweep"); len(runs) != 1 {
		t.Errorf("a handover was caught up on: %+v", runs)
	}

	// What is sent while nobody listens is replayed.
	r.Stop()
	ring()
	ring()
	r.Start("")
	heard("1")
	r.WaitRun("sweep", 2, "success")
	ring()
	r.KillController()
	ring()
	heard("1")

	order("/forget", "{}")
	r.Eventually("a new session", func() bool { return order("/sessions", "{}") == "2" })
	waitSourceState(r, "channel.bell", "connected")
	ring()
	heard("2")
}

func TestChannelFollowsAnSDKServerThatPolls(t *testing.T) {
	t.Parallel()
	url, order := sdkChannel(t)
	r := rig.New(t)
	r.Start(channelConfig(r, url, `"x"`, ""))
	waitSourceState(r, "channel.bell", "connected")
	r.Eventually("the stream to be ended and resumed many times", func() bool {
		order("/poll", "{}")
		streams, _ := strconv.Atoi(order("/streams", "{}"))
		return streams >= 10
	})
	if log := r.DaemonLog(); strings.Contains(log, "channel down") || order("/sessions", "{}") != "1" {
		t.Errorf("polling was taken for a failure:\n%s", log)
	}
}

func TestChannelOfAnotherRevisionIsNamedByDoctor(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"jsonrpc":"2.0","id":1,"error":{"code":-32022,"message":"Unsupported","data":{"supported":["2026-07-28"]}}}`)
	}))
	defer server.Close()
	r := rig.New(t)
	r.Start(channelConfig(r, server.URL, `"x"`, ""))
	waitSourceState(r, "channel.bell", "down")
	if out := r.Run("doctor").String(); !strings.Contains(out, "speaks MCP revision 2026-07-28") || strings.Contains(out, "url and headers") {
		t.Errorf("doctor says %s", out)
	}
}
