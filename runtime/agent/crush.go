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
	root:       crushRoot,
	formerRoot: func(workdir string) string { return crushDatabase(workdir, "/") },
	database: &databaseFormat{
		unit:     time.Second,
		sessions: `SELECT id, coalesce(parent_session_id, ''), '', created_at, updated_at FROM sessions WHERE updated_at >= ?1`,
		// A session's cost covers its sub-agents'. Its token counts are only those of the last call.
		rows: `SELECT * FROM (SELECT id, created_at, updated_at,
				CASE WHEN json_valid(parts) THEN json_object('role', role, 'parts', json(parts)) END
				FROM messages WHERE session_id = ?1 AND updated_at >= ?2 ORDER BY created_at, rowid)
			UNION ALL SELECT id, created_at, updated_at, json_object('cost', cost) FROM sessions WHERE id = ?1 AND parent_session_id IS NULL`,
		costs:   `SELECT id, cost FROM sessions WHERE parent_session_id IS NULL ORDER BY updated_at DESC LIMIT 20`,
		read:    crushRow,
		message: crushMessage,
	},
})

// crushRoot looks no higher than the root of the workdir's repository, as crush has since May 2026.
func crushRoot(p place) string {
	if dir := p.flag("-D", "--data-dir"); dir != "" {
		return filepath.Join(dir, "crush.db")
	}
	return crushDatabase(p.workdir, nearestWith(".git", p.workdir, "/"))
}

func crushDatabase(workdir, top string) string {
	return filepath.Join(nearestWith(".crush", workdir, top), ".crush", "crush.db")
}

// nearestWith returns the first directory from start up to top that holds name, or else start.
func nearestWith(name, start, top string) string {
	for dir := start; ; dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, name)) {
			return dir
		}
		if dir == top || dir == filepath.Dir(dir) {
			return start
		}
	}
}

func crushRow(r row, t *tally) {
	if cost := r.data.Get("cost"); cost.Exists() {
		b := bill{running: true}
		if earlier, known := t.earlierCosts[r.id]; known || t.counts(r.made) {
			b.usd = cost.Float() - earlier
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
		// Newer releases tell of a denial here, and older ones in the reason below.
		case kind == "tool_result" && data.Get("is_error").Bool() && data.Get("content").Str == "User denied permission":
			t.deny(data.Get("tool_call_id").Str, data.Get("name").Str, r.made)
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
