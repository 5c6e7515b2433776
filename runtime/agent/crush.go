package agent

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

var _ = register(Adapter{
	Kind: "crush", Executable: "crush", Cost: CostLive, NoTokens: true,
	flags: func(in Invocation) []string {
		return slices.Concat([]string{"run"}, when(in.Quiet, "--quiet"), modelFlag(in.Harness))
	},
	root: func(p place) string { return filepath.Join(crushData(p), "crush.db") },
	database: &databaseFormat{
		unit:     time.Second,
		sessions: `SELECT id, coalesce(parent_session_id, ''), '', created_at, updated_at FROM sessions WHERE updated_at >= ?1`,
		// A session's cost covers its sub-agents'. Its token counts are only those of the last call.
		rows: `SELECT * FROM (SELECT id, created_at, updated_at,
				CASE WHEN json_valid(parts) THEN json_object('role', role, 'parts', json(parts)) END
				FROM messages WHERE session_id = ?1 AND updated_at >= ?2 ORDER BY created_at, rowid)
			UNION ALL SELECT id, created_at, updated_at, json_object('cost', cost) FROM sessions WHERE id = ?1 AND parent_session_id IS NULL`,
		read:    crushRow,
		message: crushMessage,
	},
})

// crushData is the nearest .crush at or above the workdir, where a new one would go.
func crushData(p place) string {
	if dir := p.flag("-D", "--data-dir"); dir != "" {
		return dir
	}
	for dir := p.workdir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, ".crush")) {
			return filepath.Join(dir, ".crush")
		}
	}
	return ".crush"
}

func crushRow(r row, t *tally) {
	if cost := r.data.Get("cost"); cost.Exists() {
		// How much of a resumed session's cost is new cannot be told.
		b := bill{running: true}
		if t.counts(r.made) {
			b.usd = cost.Float()
		}
		t.billed(r.id, b)
	}
	if !t.counts(r.made) {
		return
	}
	assistant := r.data.Get("role").Str == "assistant"
	for _, part := range r.data.Get("parts").Array() {
		data := part.Get("data")
		switch kind, reason := part.Get("type").Str, data.Get("reason").Str; {
		case kind == "tool_call":
			t.tool(r.id+data.Get("id").Str, data.Get("name").Str, r.made)
		case kind != "finish" || !assistant || reason == "canceled":
		case reason == "error":
			t.failed(r.id, failure(r.changed, 0, crushError(data)))
		default:
			t.answered(r.id, r.changed, call{})
			if reason == "permission_denied" {
				t.deny(r.id, r.data.Get(`parts.#(type=="tool_call").data.name`).Str, r.made)
			}
		}
	}
}

func crushError(finish gjson.Result) string {
	return finish.Get("message").Str + ": " + finish.Get("details").Str
}

func crushMessage(r row) (message, bool) {
	m := message{at: r.made, text: joinTexts(r.data.Get(`parts.#(type=="text")#.data.text`))}
	if finish := r.data.Get(`parts.#(type=="finish").data`); finish.Get("reason").Str == "error" {
		m.text = crushError(finish)
		m.failed = true
	}
	return m, r.data.Get("role").Str == "assistant"
}
