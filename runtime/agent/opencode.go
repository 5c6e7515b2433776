package agent

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

var _ = register(Adapter{
	Kind: "opencode", Executable: "opencode", Cost: CostLive,
	flags: func(in Invocation) []string {
		return slices.Concat([]string{"run", "--dir", in.Workdir}, modelFlag(in.Harness), when(in.AutoAccept, "--auto"))
	},
	variable: func(in Invocation) string {
		if !in.needsResultGrant() {
			return ""
		}
		return `OPENCODE_PERMISSION={"external_directory":{` + quoteJSON(in.ResultDir+"/*") + `:"allow"}}`
	},
	resume:     func(in Invocation) []string { return []string{"--session", in.Resume.ID} },
	sessionDir: `SELECT directory FROM session WHERE id = ?1`,
	fetch:      opencodeFetch,
	root: func(p place) string {
		name := cmp.Or(p.getenv("OPENCODE_DB"), "opencode.db")
		if filepath.IsAbs(name) {
			return name
		}
		return filepath.Join(p.dir("XDG_DATA_HOME", ".local/share"), "opencode", name)
	},
	database: &databaseFormat{
		unit: time.Millisecond, hasDirs: true,
		sessions: `SELECT id, coalesce(parent_id, ''), directory, time_created, time_updated FROM session WHERE time_updated >= ?1`,
		// A part can hold a whole file, so only these fields of it are selected.
		rows: `SELECT id, time_created, time_updated, CASE WHEN json_valid(data) THEN json_set(data, '$.texts', json((
				SELECT json_group_array(p.data ->> 'text' ORDER BY p.id) FROM part p
				WHERE p.message_id = message.id AND CASE WHEN json_valid(p.data) THEN p.data ->> 'type' = 'text' END))) END
			FROM message WHERE session_id = ?1 AND time_updated >= ?2
			UNION ALL SELECT id, time_created, time_updated,
				CASE WHEN json_valid(data) THEN json_object('part', data ->> 'type', 'tool', data ->> 'tool', 'error', data ->> '$.state.error') END
			FROM part WHERE session_id = ?1 AND time_updated >= ?2 ORDER BY 2`,
		read:    opencodeRow,
		message: opencodeMessage,
	},
})

// opencodeFetch imports a session where it is wanted. opencode would otherwise work in the session's old directory, and never exit.
func opencodeFetch(ctx context.Context, c *Conversation, scratch string, run RunCLI) error {
	exported, err := os.CreateTemp(scratch, "session-*.export")
	if err != nil {
		return err
	}
	defer os.Remove(exported.Name())
	defer exported.Close()
	if err := run(ctx, exported, "export", "--pure", c.ID); err != nil {
		return err
	}
	return run(ctx, nil, "import", "--pure", exported.Name())
}

func opencodeRow(r row, t *tally) {
	m := r.data
	if !t.counts(r.made) {
		return
	}
	if m.Get("part").Str == "tool" {
		t.tool(r.id, m.Get("tool").Str, r.made)
		e := m.Get("error").Str
		if strings.HasPrefix(e, "The user rejected permission") || strings.HasPrefix(e, "The user has specified a rule") {
			t.deny(r.id, "", r.made)
		}
	}
	if m.Get("role").Str != "assistant" {
		return
	}
	at := r.changed
	if completed := m.Get("time.completed"); completed.Exists() {
		at = time.UnixMilli(completed.Int())
	}
	if m.Get("finish").Exists() {
		u := m.Get("tokens")
		t.answered(r.id, at, call{model: m.Get("modelID").Str, usd: m.Get("cost").Float(), tokens: Tokens{
			Input: u.Get("input").Int(), Output: u.Get("output").Int() + u.Get("reasoning").Int(),
			CacheRead: u.Get("cache.read").Int(), CacheWrite: u.Get("cache.write").Int(),
		}})
	}
	if e := m.Get("error"); e.IsObject() && e.Get("name").Str != "MessageAbortedError" {
		f := failure(at, e.Get("data.statusCode").Int(), e.Get("data.message").Str)
		if e.Get("name").Str == "ProviderAuthError" {
			f.Class = Auth
		}
		headers := e.Get("data.responseHeaders")
		delay := cmp.Or(headers.Get("retry-after-ms").Float(), 1000*headers.Get("retry-after").Float())
		f.ResetAt = cmp.Or(after(at, time.Duration(delay)*time.Millisecond), f.ResetAt)
		t.failed(r.id, f)
	}
}

func opencodeMessage(r row) (message, bool) {
	m := message{at: r.made, text: joinTexts(r.data.Get("texts"))}
	if e := r.data.Get("error"); e.IsObject() {
		m.text = cmp.Or(e.Get("data.message").Str, e.Get("name").Str)
		m.failed = true
	}
	// A summary is what opencode writes for itself when it compacts the conversation.
	return m, r.data.Get("role").Str == "assistant" && (m.failed || !r.data.Get("summary").Bool())
}
