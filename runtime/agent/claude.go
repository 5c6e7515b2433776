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
	flags: func(in Invocation) []string {
		h := in.Harness
		return slices.Concat([]string{"-p", "--output-format", "stream-json", "--verbose"}, modelFlag(h),
			when(h.MaxTurns > 0, "--max-turns", strconv.Itoa(h.MaxTurns)),
			when(h.AutoAccept, "--dangerously-skip-permissions"),
			// A rule's path is absolute if it starts with two slashes.
			when(in.needsResultGrant(), "--allowedTools", "Edit(/"+in.ResultDir+"/*.json)"),
			// claude reports its cost only at the end, so it must enforce the cap itself.
			when(h.MaxCostUSD > 0, "--max-budget-usd", strconv.FormatFloat(h.MaxCostUSD, 'f', -1, 64)))
	},
	resume:       func(in Invocation) []string { return []string{"--resume", in.Resume.ID} },
	sessionFiles: []string{"*/%s.jsonl"},
	unrecorded:   "--no-session-persistence",
	root:         func(p place) string { return filepath.Join(p.dir("CLAUDE_CONFIG_DIR", ".claude"), "projects") },
	files: &fileFormat{
		holds: claudeHolds,
		identify: func(r gjson.Result) (session, bool) {
			s := session{id: r.Get("sessionId").Str, dir: r.Get("cwd").Str, created: r.Get("timestamp").Time()}
			return s, s.dir != ""
		},
		reader:  claudeReader,
		message: claudeMessage,
	},
	stream:        claudeStream,
	streamMessage: claudeMessage,
	describe:      claudeDescribe,
})

// ToLaunch returns h as its CLI is to know it. claude guesses the price of another maker's model, so it is
// not told of max_cost_usd where [price] lets Harness keep that cap call by call.
func ToLaunch(h *schema.Harness, priced bool) *schema.Harness {
	if !priced || h.Model == "" || mentions(h.Model, "claude", "default", "opus", "sonnet", "haiku") {
		return h
	}
	uncapped := *h
	uncapped.MaxCostUSD = 0
	return &uncapped
}

// claudeHolds reports whether dir is claude's directory for the subject's workdir. A long name is cut and gets a hash.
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
	return dir == string(slug) || s.Nested && strings.HasPrefix(dir, string(slug)+"-") && !strings.Contains(dir, "/")
}

func claudeReader(t *tally) func(gjson.Result) {
	// A resumed session's bill carries on from the one before, and has no time of its own.
	var earlier bill
	var session string
	ours := false
	return func(r gjson.Result) {
		at := r.Get("timestamp").Time()
		ours = ours || t.counts(at)
		if id := r.Get("sessionId").Str; id != "" && id != session {
			session = strings.Clone(id)
		}
		switch r.Get("type").Str {
		case "assistant":
			claudeAssistant(r, t, session, at)
		case "user":
			if r.Get("permissionDecision.decision").Str == "reject" {
				t.deny(r.Get("message.content.0.tool_use_id").Str, "", at)
			}
		case "system":
			if r.Get("subtype").Str == "api_error" {
				f := failure(at, r.Get("error.status").Int(), r.Get("error.message").Str)
				f.ResetAt = cmp.Or(unixTime(r.Get("error.rateLimits.resetsAt").Int()), f.ResetAt)
				t.failed(r.Get("uuid").Str, f)
			}
		case "cost-state":
			b := claudeBill(r.Get("modelUsage"))
			if r.Get("hasUnknownModelCost").Bool() {
				b.usd = 0
			}
			if !ours {
				earlier = b
				return
			}
			b.usd -= earlier.usd
			for model, used := range b.tokens {
				b.tokens[model] = used.minus(earlier.tokens[model])
			}
			if sum(b.tokens) > 0 {
				b.session = session
				t.billed(session, b)
			}
		}
	}
}

// claudeAssistant takes one content block of an answer; the blocks share the message's id.
func claudeAssistant(r gjson.Result, t *tally, session string, at time.Time) {
	m := r.Get("message")
	model := m.Get("model").Str
	if model == "<synthetic>" {
		if code := r.Get("error").Str; code != "" {
			status := cmp.Or(r.Get("apiErrorStatus").Int(), r.Get("api_error_status").Int())
			f := failure(at, status, m.Get("content.0.text").Str+" "+code)
			f.ResetAt = cmp.Or(unixTime(r.Get("quotaLimits.resetsAt").Int()), f.ResetAt)
			t.failed(r.Get("uuid").Str, f)
		}
		return
	}
	u := m.Get("usage")
	t.answered(m.Get("id").Str, at, call{model: model, session: session, tokens: Tokens{
		Input: u.Get("input_tokens").Int(), Output: u.Get("output_tokens").Int(),
		CacheRead: u.Get("cache_read_input_tokens").Int(), CacheWrite: u.Get("cache_creation_input_tokens").Int(),
	}})
	for _, use := range m.Get(`content.#(type=="tool_use")#`).Array() {
		t.tool(use.Get("id").Str, use.Get("name").Str, at)
	}
}

// claudeSpent is the part of a result that is new: its totals include what a resumed session spent before.
func claudeSpent(result gjson.Result) bill {
	if spent := result.Get("model_usage_since_last_result"); spent.Exists() {
		return claudeBill(spent)
	}
	if byModel := result.Get("modelUsage"); byModel.Exists() {
		return claudeBill(byModel)
	}
	return bill{usd: result.Get("total_cost_usd").Float()}
}

func claudeBill(byModel gjson.Result) bill {
	b, guessed := bill{tokens: map[string]Tokens{}}, false
	for model, u := range byModel.Map() {
		b.usd += u.Get("costUSD").Float()
		b.tokens[strings.Clone(model)] = Tokens{
			Input: u.Get("inputTokens").Int(), Output: u.Get("outputTokens").Int(),
			CacheRead: u.Get("cacheReadInputTokens").Int(), CacheWrite: u.Get("cacheCreationInputTokens").Int(),
		}
		guessed = guessed || u.Get("costBasis").Str == "unknown"
	}
	if guessed {
		b.usd = 0
	}
	return b
}

func claudeStream(r gjson.Result, t *tally, at time.Time) string {
	switch r.Get("type").Str {
	case "assistant":
		claudeAssistant(r, t, "", at)
		return ""
	case "user":
		return ""
	case "system":
		switch r.Get("subtype").Str {
		case "api_retry":
			// Without a status, only the transcript says what went wrong.
			if status := r.Get("error_status").Int(); status != 0 {
				t.failed(r.Get("uuid").Str, failure(at, status, r.Get("error").Str))
			}
		case "permission_denied":
			t.deny(r.Get("tool_use_id").Str, r.Get("tool_name").Str, at)
		}
	case "rate_limit_event":
		if info := r.Get("rate_limit_info"); info.Get("status").Str == "rejected" {
			t.resetAt = unixTime(info.Get("resetsAt").Int())
		}
	case "result":
		for _, denial := range r.Get("permission_denials").Array() {
			t.deny(denial.Get("tool_use_id").Str, denial.Get("tool_name").Str, at)
		}
		if b := claudeSpent(r); len(b.tokens) > 0 || b.usd > 0 {
			t.billed(r.Get("uuid").Str, b)
		}
	}
	return r.Get("session_id").Str
}

// claudeMessage reads a record of the transcript or a line of the stream. Only the stream has a result.
func claudeMessage(r gjson.Result) (message, bool) {
	switch r.Get("type").Str {
	case "assistant":
		m := r.Get("message")
		failed := r.Get("error").Str != ""
		fromSubAgent := r.Get("isSidechain").Bool() || r.Get("parent_tool_use_id").Str != ""
		return message{
			at: r.Get("timestamp").Time(), partOf: m.Get("id").Str, failed: failed,
			text: joinTexts(m.Get(`content.#(type=="text")#.text`)),
		}, !fromSubAgent && (failed || m.Get("model").Str != "<synthetic>")
	case "result":
		m := message{text: r.Get("result").Str, failed: r.Get("is_error").Bool()}
		if m.failed {
			m.text = claudeError(r)
			m.overBudget = r.Get("subtype").Str == "error_max_budget_usd"
		}
		// One of claude's own commands, such as /compact, calls the model without a turn.
		m.noWork = r.Get("num_turns").Raw == "0" && sum(claudeSpent(r).tokens) == 0
		return m, true
	}
	return message{}, false
}

func claudeError(result gjson.Result) string {
	return cmp.Or(result.Get("result").Str, result.Get("errors.0").Str, result.Get("subtype").Str)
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
		return errorLine(claudeError(r))
	}
	facts := []string{"done", fmt.Sprintf("turns: %d", r.Get("num_turns").Int())}
	if usd := claudeSpent(r).usd; usd > 0 {
		facts = append(facts, fmt.Sprintf("cost: $%.4f", usd))
	}
	if n := r.Get("permission_denials.#").Int(); n > 0 {
		facts = append(facts, fmt.Sprintf("tools denied: %d", n))
	}
	return resultLine(facts...)
}
