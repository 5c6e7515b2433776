package agent

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"
)

var _ = register(Adapter{
	Kind: "pi", Executable: "pi", Cost: CostLive,
	flags:  piFlags,
	resume: piResume("--session"), sessionFiles: piSessionFiles, forksElsewhere: true,
	// pi has no "--", and reads an argument that starts with "@" as a file name.
	guard: func(prompt string, _ bool) []string {
		if strings.HasPrefix(prompt, "-") || strings.HasPrefix(prompt, "@") {
			prompt = "\n" + prompt
		}
		return []string{prompt}
	},
	unrecorded: "--no-session",
	root: func(p place) string {
		return piRoot(p, cmp.Or(p.flag("--agent-dir"), p.dir("PI_CODING_AGENT_DIR", ".pi/agent")))
	},
	files: &fileFormat{
		holds: func(s *Subject, dir string) bool {
			name := piDirectory(s.Workdir)
			return dir == name || s.Nested && strings.HasPrefix(dir, strings.TrimSuffix(name, "-")) && !strings.Contains(dir, "/")
		},
		identify: piIdentify,
		reader:   piReader,
		message:  piMessage,
	},
})

// piSessionFiles has a second pattern for --session-dir, which gets no directory for each workdir.
var piSessionFiles = []string{"*/*_%s.jsonl", "*_%s.jsonl"}

// piResume forks a session of another directory, since the CLI would go back there.
func piResume(flag string) func(Invocation) []string {
	return func(in Invocation) []string {
		if in.Resume.Elsewhere {
			return []string{"--fork", in.Resume.File}
		}
		return []string{flag, in.Resume.File}
	}
}

func piFlags(in Invocation) []string {
	return append([]string{"--print"}, modelFlag(in.Harness)...)
}

func piRoot(p place, agentDir string) string {
	return cmp.Or(p.flag("--session-dir"), p.getenv("PI_CODING_AGENT_SESSION_DIR"), filepath.Join(agentDir, "sessions"))
}

func piDirectory(workdir string) string {
	return "--" + piSlug(strings.TrimPrefix(workdir, "/")) + "--"
}

func piSlug(path string) string {
	return strings.NewReplacer("/", "-", `\`, "-", ":", "-").Replace(path)
}

func piIdentify(r gjson.Result) (session, bool) {
	return session{id: r.Get("id").Str, dir: r.Get("cwd").Str, created: r.Get("timestamp").Time()}, r.Get("type").Str == "session"
}

func piCall(model string, usage gjson.Result) call {
	return call{model: model, usd: usage.Get("cost.total").Float(), tokens: Tokens{
		Input:      usage.Get("input").Int(),
		Output:     usage.Get("output").Int(),
		CacheRead:  usage.Get("cacheRead").Int(),
		CacheWrite: usage.Get("cacheWrite").Int(),
	}}
}

func piReader(t *tally) func(gjson.Result) {
	// A compaction or a summary does not name its model, which is the conversation's.
	var model string
	return func(r gjson.Result) {
		m := r.Get("message")
		// A record's own id is unique only in its file.
		stamp := r.Get("timestamp")
		id, at := r.Get("id").Str+stamp.Str, stamp.Time()
		// Only omp asks before it runs a tool.
		if m.Get("isError").Bool() && mentions(m.Get("content.0.text").Str, "requires approval but", "denied by user", "blocked by user policy") {
			t.deny(id, m.Get("toolName").Str, at)
		}
		// Calls outside the conversation: compaction, branch_summary and usage, and omp's model_usage.
		if c := piCall(cmp.Or(r.Get("model").Str, model), r.Get("usage")); c.tokens != (Tokens{}) {
			t.answered(id, at, c)
		}
		if m.Get("role").Str != "assistant" {
			return
		}
		model = cmp.Or(strings.Clone(m.Get("model").Str), model)
		c := piCall(model, m.Get("usage"))
		stop := m.Get("stopReason").Str
		// An answer that broke off is still paid for.
		if stop != "error" && stop != "aborted" || c.tokens != (Tokens{}) {
			t.answered(id, at, c)
		}
		if stop == "error" {
			t.failed(id, failure(at, m.Get("errorStatus").Int(), m.Get("errorMessage").Str))
		}
		for _, tool := range m.Get(`content.#(type=="toolCall")#`).Array() {
			t.tool(id+tool.Get("id").Str, tool.Get("name").Str, at)
		}
	}
}

func piMessage(r gjson.Result) (message, bool) {
	said := r.Get("message")
	if said.Get("role").Str != "assistant" {
		return message{}, false
	}
	m := message{at: r.Get("timestamp").Time(), text: joinTexts(said.Get(`content.#(type=="text")#.text`))}
	if stop := said.Get("stopReason").Str; stop == "error" || stop == "aborted" {
		m.text = cmp.Or(said.Get("errorMessage").Str, stop)
		m.failed = true
	}
	return m, true
}
