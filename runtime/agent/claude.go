package agent

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/tidwall/gjson"

	"harness/schema"
)

var _ = register(Adapter{
	Kind: "claude-code", Executable: "claude", Structured: true, Cost: CostAtEnd,
	flags: func(h *schema.Harness, _ string) []string {
		return slices.Concat([]string{"-p", "--output-format", "stream-json", "--verbose"}, modelFlag(h),
			when(h.MaxTurns > 0, "--max-turns", strconv.Itoa(h.MaxTurns)),
			when(h.AutoAccept, "--dangerously-skip-permissions"))
	},
	root: func(p place) string { return filepath.Join(p.dir("CLAUDE_CONFIG_DIR", ".claude"), "projects") },
	files: &fileFormat{
		holds: claudeHolds,
		identify: func(r gjson.Result) (session, bool) {
			s := session{id: r.Get("sessionId").Str, dir: r.Get("cwd").Str, born: r.Get("timestamp").Time()}
			return s, s.dir != ""
		},
		reader: claudeReader,
	},
	stream:   claudeStream,
	describe: claudeDescribe,
})

// claudeHolds knows how claude names a project's directory. A long name is cut and gets a hash.
func claudeHolds(s *Subject, dir string) bool {
	const longest = 200
	var slug []byte
	for _, c := range utf16.Encode([]rune(s.Workdir)) {
		if (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') {
			c = '-'
		}
		slug = append(slug, byte(c))
	}
	if len(slug) > longest {
		return strings.HasPrefix(dir, string(slug[:longest])) && !strings.Contains(dir, "/")
	}
	return dir == string(slug)
}

func claudeReader(t *tally) func(gjson.Result) {
	// A resumed session's bill carries on from the one before, and has no time of its own.
	var earlier bill
	ours := false
	return func(r gjson.Result) {
		at := r.Get("timestamp").Time()
		ours = ours || t.counts(at)
		switch r.Get("type").Str {
		case "assistant":
			claudeAssistant(r, t, at)
		case "user":
			if decision := r.Get("permissionDecision.decision").Str; decision == "reject" || r.Get("toolDenialKind").Exists() {
				t.deny(r.Get("message.content.0.tool_use_id").Str, at)
			}
		case "system":
			if r.Get("subtype").Str == "api_error" {
				f := failure(at, r.Get("error.status").Int(), r.Get("error.message").Str)
				f.ResetAt = cmp.Or(unixTime(r.Get("error.rateLimits.resetsAt").Int()), f.ResetAt)
				t.failed(r.Get("uuid").Str, f)
			}
		case "cost-state":
			b := claudeBill(r, r.Get("totalCostUSD"))
			if !ours {
				earlier = b
				return
			}
			b.usd -= earlier.usd
			for model, used := range b.tokens {
				b.tokens[model] = used.minus(earlier.tokens[model])
			}
			if sum(b.tokens) > 0 {
				t.billed(r.Get("sessionId").Str, b)
			}
		}
	}
}

// claudeAssistant takes one content block of an answer; the blocks share the message's id.
func claudeAssistant(r gjson.Result, t *tally, at time.Time) {
	m := r.Get("message")
	model := m.Get("model").Str
	if model == "<synthetic>" {
		if code := r.Get("error").Str; code != "" {
			status := cmp.Or(r.Get("apiErrorStatus").Int(), r.Get("api_error_status").Int())
			t.failed(r.Get("uuid").Str, failure(at, status, m.Get("content.0.text").Str+" "+code))
		}
		return
	}
	u := m.Get("usage")
	t.answered(m.Get("id").Str, at, call{model: model, tokens: Tokens{
		Input: u.Get("input_tokens").Int(), Output: u.Get("output_tokens").Int(),
		CacheRead: u.Get("cache_read_input_tokens").Int(), CacheWrite: u.Get("cache_creation_input_tokens").Int(),
	}})
	for _, id := range m.Get(`content.#(type=="tool_use")#.id`).Array() {
		t.tool(id.Str, at)
	}
}

func claudeBill(r, usd gjson.Result) bill {
	b := bill{usd: usd.Float(), tokens: map[string]Tokens{}}
	guessed := r.Get("hasUnknownModelCost").Bool()
	for model, u := range r.Get("modelUsage").Map() {
		b.tokens[strings.Clone(model)] = Tokens{
			Input: u.Get("inputTokens").Int(), Output: u.Get("outputTokens").Int(),
			CacheRead: u.Get("cacheReadInputTokens").Int(), CacheWrite: u.Get("cacheCreationInputTokens").Int(),
		}.max(Tokens{})
		guessed = guessed || u.Get("costBasis").Str == "unknown"
	}
	// claude charges a model that it does not know at another's price.
	if guessed {
		b.usd = 0
	}
	return b
}

func claudeStream(r gjson.Result, t *tally, at time.Time) string {
	switch r.Get("type").Str {
	case "assistant":
		claudeAssistant(r, t, at)
		return ""
	case "user":
		return ""
	case "system":
		if r.Get("subtype").Str == "api_retry" {
			t.failed(r.Get("uuid").Str, failure(at, r.Get("error_status").Int(), r.Get("error").Str))
		}
	case "rate_limit_event":
		if info := r.Get("rate_limit_info"); info.Get("status").Str == "rejected" {
			t.resetAt = unixTime(info.Get("resetsAt").Int())
		}
	case "result":
		for _, id := range r.Get("permission_denials.#.tool_use_id").Array() {
			t.deny(id.Str, at)
		}
		t.billed("", claudeBill(r, r.Get("total_cost_usd")))
	}
	return r.Get("session_id").Str
}

func claudeDescribe(r gjson.Result) (lines []string, ok bool) {
	switch r.Get("type").Str {
	case "assistant":
		for _, block := range r.Get("message.content").Array() {
			switch kind := block.Get("type").Str; {
			case r.Get("error").Exists():
				// The result repeats it.
			case kind == "text":
				lines = append(lines, prose(block.Get("text").Str)...)
			case kind == "tool_use":
				lines = append(lines, toolLine(block.Get("name").Str, claudeToolSubject(block.Get("input"))))
			}
		}
	case "user":
		for _, content := range r.Get("message.content.#(is_error==true)#.content").Array() {
			lines = append(lines, errorLine(cmp.Or(content.Str, content.Get("0.text").Str)))
		}
	case "system":
		if r.Get("subtype").Str == "api_retry" {
			lines = []string{errorLine(fmt.Sprintf("%s %s; retry %d of %d",
				r.Get("error_status"), r.Get("error"), r.Get("attempt").Int(), r.Get("max_retries").Int()))}
		}
	case "result":
		lines = []string{claudeResult(r)}
	default:
		return nil, r.Get("session_id").Exists()
	}
	return lines, true
}

func claudeToolSubject(input gjson.Result) string {
	for _, field := range []string{"command", "file_path", "pattern", "url", "query", "description"} {
		if value := input.Get(field).Str; value != "" {
			return value
		}
	}
	return input.Raw
}

func claudeResult(r gjson.Result) string {
	if r.Get("is_error").Bool() {
		return errorLine(cmp.Or(r.Get("result").Str, r.Get("errors.0").Str, r.Get("subtype").Str))
	}
	facts := []string{"done", fmt.Sprintf("turns: %d", r.Get("num_turns").Int())}
	if usd := claudeBill(r, r.Get("total_cost_usd")).usd; usd > 0 {
		facts = append(facts, fmt.Sprintf("cost: $%.4f", usd))
	}
	if n := r.Get("permission_denials.#").Int(); n > 0 {
		facts = append(facts, fmt.Sprintf("tools denied: %d", n))
	}
	return resultLine(facts...)
}
