package agent

import (
	"errors"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"harness/schema"
)

func TestAStreamTellsTheEnding(t *testing.T) {
	const codexSays = `{"type":"item.completed","item":{"type":"agent_message","text":"Fixed."}}` + "\n"
	for _, c := range []struct {
		kind   schema.Kind
		stream string
		want   Ending
	}{
		{"claude-code", `{"type":"result","num_turns":2,"result":"Fixed.","permission_denials":[
			{"tool_use_id":"a","tool_name":"Write"},{"tool_use_id":"b","tool_name":"Bash"},{"tool_use_id":"c","tool_name":"Bash"}]}`,
			Ending{Answer: "Fixed.", DeniedTools: []string{"Bash", "Write"}}},
		{"claude-code", `{"type":"result","subtype":"success","is_error":true,"num_turns":1,"result":"API Error"}`, Ending{Answer: "API Error", Failed: true}},
		{"claude-code", `{"type":"result","subtype":"error_max_turns","is_error":true}`, Ending{Answer: "error_max_turns", Failed: true}},
		{"claude-code", `{"type":"result","num_turns":0,"result":"Commands: /help"}`, Ending{Answer: "Commands: /help", NoWork: true}},
		{"claude-code", `{"type":"assistant","message":{"id":"m","content":[{"type":"text","text":"One."}]}}
{"type":"assistant","message":{"id":"m","content":[{"type":"text","text":"Two."}]}}
{"type":"assistant","parent_tool_use_id":"t","message":{"id":"n","content":[{"type":"text","text":"A sub-agent."}]}}`, Ending{Answer: "One.\n\nTwo."}},
		{"codex", `{"type":"error","message":"Reconnecting"}` + "\n" + codexSays + `{"type":"turn.completed","usage":{"input_tokens":0}}`, Ending{Answer: "Fixed."}},
		{"codex", codexSays + `{"type":"turn.failed","error":{"message":"Too long."}}`, Ending{Answer: "Too long.", Failed: true}},
		{"codex", `{"type":"turn.completed","usage":{"input_tokens":0}}`, Ending{NoWork: true}},
	} {
		t.Run(string(c.kind), func(t *testing.T) {
			l := newLab(t)
			appendTo(t, l.root+".stream", strings.ReplaceAll(c.stream, "\n\t", ""))
			l.Watch("a", Subject{Kind: c.kind, Workdir: "/w", Root: l.root, Started: storyBegins, Stream: l.root + ".stream"})
			if got := l.Finish("a").Ending; !reflect.DeepEqual(got, c.want) {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
}

// Each transcript goes on from its fixture, whose last call failed, to an answer.
func TestATranscriptTellsTheEnding(t *testing.T) {
	const at = `"timestamp":"2020-01-01T00:00:09Z"`
	for _, c := range []struct {
		kind                        schema.Kind
		fixture, path, more, denied string
	}{
		{"claude-code", "claude.jsonl", "-w/s1.jsonl", `{"type":"assistant",` + at + `,"message":{"id":"z","content":[{"type":"text","text":"Fixed."}]}}`, ""},
		{"codex", "codex.jsonl", "2019/12/31/rollout-s1.jsonl",
			`{"type":"event_msg",` + at + `,"payload":{"type":"task_complete","last_agent_message":"Fixed."}}`, "function_call"},
		{"omp", "omp.jsonl", "-w/s1.jsonl", `{"type":"message",` + at + `,"message":{"role":"toolResult","toolName":"bash","isError":true,"content":[{"text":"denied by user"}]}}
{"type":"message",` + at + `,"message":{"role":"assistant","content":[{"type":"thinking"},{"type":"text","text":"Fixed."}]}}`, "bash"},
		{"opencode", "opencode.sql", "", `INSERT INTO message VALUES ('y', 's1', 1577836808000, 1577836808000, '{"role":"assistant","finish":"stop"}'),
				('z', 'helper', 1577836809000, 1577836809000, '{"role":"assistant","error":{"name":"APIError"}}');
			INSERT INTO part VALUES ('p', 'y', 's1', 1577836808000, 1577836808000, '{"type":"text","text":"Fixed."}');`, "bash"},
		{"crush", "crush.sql", "", `INSERT INTO messages VALUES ('z', 's1', 'assistant', '[{"type":"text","data":{"text":"Fixed."}}]', 1577836809, 1577836809);`, ""},
	} {
		t.Run(string(c.kind), func(t *testing.T) {
			l := newLab(t)
			if c.path == "" {
				openDatabase(t, l.root, fixture(t, c.fixture)+c.more)
			} else {
				appendTo(t, filepath.Join(l.root, c.path), fixture(t, c.fixture)+c.more)
			}
			l.Watch("a", Subject{Kind: c.kind, Workdir: "/w", Root: l.root, Started: storyBegins, Single: true})
			got := l.Finish("a").Ending
			if got.Answer != "Fixed." || got.Failed || got.NoWork || strings.Join(got.DeniedTools, " ") != c.denied {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestEachCLIIsToldToResumeInTheRunsDirectory(t *testing.T) {
	home := resolve(t.TempDir())
	appendTo(t, home+"/.claude/projects/-w/s1.jsonl", fixture(t, "claude.jsonl"))
	appendTo(t, home+"/.codex/sessions/2019/12/31/rollout-time-s1.jsonl", fixture(t, "codex.jsonl"))
	appendTo(t, home+"/.pi/agent/sessions/--w--/time_s1.jsonl", fixture(t, "omp.jsonl"))
	appendTo(t, home+"/.omp/agent/sessions/-w/time_s1.jsonl", fixture(t, "omp.jsonl"))
	openDatabase(t, home+"/.local/share/opencode/opencode.db", fixture(t, "opencode.sql"))
	for _, c := range []struct {
		kind      schema.Kind
		dir, want string
	}{
		{"claude-code", "/new", "--resume s1 -- go"},
		{"codex", "/new", "--cd /new resume s1 -- go"},
		{"opencode", "/new", "--dir /new --session s1 -- go"},
		{"pi", "/w", "--session ~/.pi/agent/sessions/--w--/time_s1.jsonl go"},
		{"pi", "/new", "--fork ~/.pi/agent/sessions/--w--/time_s1.jsonl go"},
		{"omp", "/w", "--resume ~/.omp/agent/sessions/-w/time_s1.jsonl -- go"},
	} {
		a, _ := For(c.kind)
		h, env := &schema.Harness{Kind: c.kind}, []string{"HOME=" + home}
		found, err := a.Find(h, c.dir, env, "s1")
		must(t, err)
		argv := strings.Join(a.OneShot(Invocation{Harness: h, Workdir: c.dir, Resume: found}, "go"), " ")
		if !strings.HasSuffix(strings.ReplaceAll(argv, home, "~"), c.want) || found.Elsewhere != (c.dir == "/new") {
			t.Errorf("%+v gives %s, want it to end in %s", found, argv, c.want)
		}
		for _, id := range []string{"s2", "s*", "../-w/s1", "--help"} {
			if _, err := a.Find(h, c.dir, env, id); !errors.Is(err, ErrGone) {
				t.Errorf("%s looked for %q: %v", c.kind, id, err)
			}
		}
	}
}
