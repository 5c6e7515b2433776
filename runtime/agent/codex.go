package agent

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"harness/schema"
)

var _ = register(Adapter{
	Kind: "codex", Executable: "codex", Structured: true, Cost: CostNever,
	flags: func(in Invocation) []string {
		return slices.Concat([]string{"exec", "--json", "--skip-git-repo-check"}, modelFlag(in.Harness), codexSandbox(in))
	},
	resume: func(in Invocation) []string {
		// Without --cd, a session goes back to the directory that it began in.
		chosen := place{args: in.AgentArgs}.flag("--cd", "-C") != ""
		return append(when(!chosen, "--cd", in.Workdir), "resume", in.Resume.ID)
	},
	// Its shared server would outlive the screen, with the session's lock and this job's environment.
	interactive:  []string{"--no-daemon"},
	sessionFiles: []string{"*/*/*/rollout-*-%s.jsonl"},
	guard:        avoidSubcommands("fork help resume review"),
	unrecorded:   "--ephemeral",
	workdir:      func(p place) string { return p.flag("-C", "--cd") },
	root:         func(p place) string { return filepath.Join(p.dir("CODEX_HOME", ".codex"), "sessions") },
	files: &fileFormat{
		// A session stays under YYYY/MM/DD of its first day, in codex's own zone.
		holds: func(s *Subject, dir string) bool {
			first := s.Started.UTC().AddDate(0, 0, -1).Format("2006/01/02")
			return len(dir) <= len(first) && (!s.Single || s.Wraps || dir >= first[:len(dir)])
		},
		identify: func(r gjson.Result) (session, bool) {
			p := r.Get("payload")
			s := session{id: p.Get("id").Str, dir: p.Get("cwd").Str, created: p.Get("timestamp").Time()}
			if root := p.Get("session_id").Str; root != s.id {
				s.parent = root
			}
			return s, r.Get("type").Str == "session_meta"
		},
		reader:  codexReader,
		message: codexMessage,
	},
	stream:        codexStream,
	streamMessage: codexStreamMessage,
	describe:      codexDescribe,
})

// codexSandbox returns the flags that open codex's own sandbox as far as the run needs.
func codexSandbox(in Invocation) (flags []string) {
	var writable []string
	switch {
	case in.AutoAccept:
		flags = []string{"--sandbox", "workspace-write"}
		own, common := in.GitDirs()
		dirs := commitDirs(own, common)
		if own != common && in.Conversation == schema.ConversationContinue {
			// A session remembers each --add-dir for good, and one that has been pruned can keep its sandbox from starting.
			flags = append(flags, "--config", "sandbox_workspace_write.writable_roots=["+quoteJSON(own)+"]")
			dirs = dirs[1:]
		}
		writable = append(when(in.ResultDir != "", in.ResultDir), dirs...)
	case in.needsResultGrant():
		// A --sandbox in agent_args overrides this profile, and --add-dir then serves.
		profile := fmt.Sprintf(`permissions.harness={extends=":read-only",filesystem={%s="write"}}`, quoteJSON(in.ResultDir))
		flags = []string{"--config", `default_permissions="harness"`, "--config", profile}
		writable = []string{in.ResultDir}
	}
	for _, dir := range writable {
		flags = append(flags, "--add-dir", dir)
	}
	return flags
}

// commitDirs returns the directories in which `git commit` writes. For a worktree they leave out the repository's hooks and config.
func commitDirs(own, common string) []string {
	dirs := when(own != "", own)
	if own == common {
		return dirs
	}
	for _, name := range []string{"objects", "refs", "reftable", "logs", "lfs"} {
		if dir := filepath.Join(common, name); exists(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func codexReader(t *tally) func(gjson.Result) {
	return func(r gjson.Result) {
		at, p := r.Get("timestamp").Time(), r.Get("payload")
		switch kind := p.Get("type").Str; r.Get("type").Str {
		case "token_usage_record":
			id := cmp.Or(p.Get("response_id").Str, r.Raw)
			t.answered(id, at, call{model: p.Get("model").Str, tokens: codexTokens(p.Get("usage"))})
		case "response_item":
			if strings.HasSuffix(kind, "_call") {
				t.tool(cmp.Or(p.Get("call_id").Str, r.Raw), cmp.Or(p.Get("name").Str, kind), at)
			} else if strings.HasSuffix(kind, "_call_output") && codexRefused(p.Get("output").String()) {
				t.deny(p.Get("call_id").Str, "", at)
			}
		case "event_msg":
			if e := p.Get("error"); kind == "task_complete" && e.IsObject() {
				info := e.Get("codex_error_info")
				message := e.Get("message").Str + " " + info.Str
				t.failed(p.Get("turn_id").Str, codexFailure(t, at, info.Get("*.http_status_code").Int(), message))
			}
			for _, window := range []string{"rate_limits.primary", "rate_limits.secondary"} {
				if kind == "token_count" && t.counts(at) && p.Get(window+".used_percent").Float() >= 100 {
					t.resetAt = later(t.resetAt, unixTime(p.Get(window+".resets_at").Int()))
				}
			}
		}
	}
}

func codexMessage(r gjson.Result) (message, bool) {
	p := r.Get("payload")
	m := message{at: r.Get("timestamp").Time(), text: p.Get("last_agent_message").Str}
	if e := p.Get("error"); e.IsObject() {
		m.text = e.Get("message").Str
		m.failed = true
	}
	return m, p.Get("type").Str == "task_complete"
}

func codexStreamMessage(r gjson.Result) (message, bool) {
	switch r.Get("type").Str {
	case "item.completed":
		return message{text: r.Get("item.text").Str}, r.Get("item.type").Str == "agent_message"
	case "turn.failed":
		return message{text: r.Get("error.message").Str, failed: true}, true
	case "turn.completed":
		return message{noWork: r.Get("usage.input_tokens").Raw == "0"}, true
	}
	return message{}, false
}

// codexFailure reads "try again at 4:06 PM.", which on another day is "Jan 3rd, 2027 4:06 PM.".
func codexFailure(t *tally, at time.Time, status int64, message string) Failure {
	f := failure(at, status, message)
	_, moment, _ := strings.Cut(message, "ry again at ")
	moment, _, _ = strings.Cut(moment, ".")
	moment = strings.NewReplacer("st,", ",", "nd,", ",", "rd,", ",", "th,", ",").Replace(moment)
	if !strings.Contains(moment, ",") {
		moment = at.In(t.zone).Format("Jan 2, 2006 ") + moment
	}
	if reset, err := time.ParseInLocation("Jan 2, 2006 3:04 PM", moment, t.zone); err == nil {
		f.ResetAt = reset.Add(time.Minute) // its seconds were cut off
	}
	return f
}

// codexRefused recognises a call that codex would not run, or that its sandbox made fail.
func codexRefused(output string) bool {
	head, body, _ := strings.Cut(output, "\nOutput:\n")
	if strings.Contains(head, "exited with code") {
		return !strings.Contains(head, "exited with code 0") && mentions(body, "Read-only file system", "Operation not permitted")
	}
	first, _, _ := strings.Cut(output, "\n")
	return mentions(first, "Rejected(", "patch rejected", "rejected by user")
}

// codexTokens separates the cached tokens, which codex counts as input too.
func codexTokens(u gjson.Result) Tokens {
	t := Tokens{
		Output:     u.Get("output_tokens").Int(),
		CacheRead:  u.Get("cached_input_tokens").Int(),
		CacheWrite: u.Get("cache_write_input_tokens").Int(),
	}
	t.Input = u.Get("input_tokens").Int() - t.CacheRead - t.CacheWrite
	return t
}

// codexStream reads the stream, which has the retries that the transcript lacks.
func codexStream(r gjson.Result, t *tally, at time.Time) string {
	switch r.Get("type").Str {
	case "thread.started":
		return r.Get("thread_id").Str
	case "error":
		t.failed(strconv.Itoa(len(t.failures)), codexFailure(t, at, 0, r.Get("message").Str))
	case "item.started", "item.completed":
		if r.Get("item.type").Str != "error" {
			t.reached(at)
		}
	case "turn.completed":
		t.reached(at)
	}
	return ""
}

func codexDescribe(r gjson.Result) ([]string, bool) {
	kind, item := r.Get("type").Str, r.Get("item")
	var line string
	switch kind + " " + item.Get("type").Str {
	case "item.completed agent_message":
		return prose(item.Get("text").Str), true
	case "item.started command_execution":
		line = toolLine("shell", item.Get("command").Str)
	case "item.completed command_execution":
		if status := item.Get("status").Str; status != "completed" {
			line = errorLine(fmt.Sprintf("%s, exit %s: %s", status, item.Get("exit_code").Raw, item.Get("aggregated_output").Str))
		}
	case "item.completed file_change":
		var paths []string
		for _, path := range item.Get("changes.#.path").Array() {
			paths = append(paths, path.Str)
		}
		line = toolLine("edit", strings.Join(paths, " "))
	case "item.started mcp_tool_call":
		line = toolLine(item.Get("server").Str+"."+item.Get("tool").Str, item.Get("arguments").Raw)
	case "item.completed web_search":
		line = toolLine("search", item.Get("query").Str)
	case "item.completed error":
		line = "! " + brief(item.Get("message").Str)
	case "error ":
		line = errorLine(r.Get("message").Str)
		return []string{line}, r.Get("message").Exists()
	case "turn.failed ":
		line = errorLine("failed: " + r.Get("error.message").Str)
	case "turn.completed ":
		line = resultLine("done", fmt.Sprintf("tokens: %d in, %d out",
			r.Get("usage.input_tokens").Int(), r.Get("usage.output_tokens").Int()))
	}
	family, _, _ := strings.Cut(kind, ".")
	return when(line != "", line), family != kind && slices.Contains([]string{"thread", "turn", "item"}, family)
}
