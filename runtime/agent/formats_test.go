package agent

import (
	"database/sql"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"harness/schema"
)

// Each fixture tells one story, in /w from this time on: a 429, a call of the
// model "big" whose tool is denied, and a 429 that lasts until the hour is over.
var storyBegins = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func fixture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return string(data)
}

func openDatabase(t *testing.T, path, script string) *sql.DB {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	db, err := sql.Open("sqlite", path)
	must(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	_, err = db.Exec("PRAGMA journal_mode = WAL; " + script)
	must(t, err)
	return db
}

func TestEachCLIsTranscriptTellsTheStory(t *testing.T) {
	for _, c := range []struct {
		kind          schema.Kind
		fixture, path string
	}{
		{"claude-code", "claude.jsonl", "-w/s1.jsonl"},
		{"codex", "codex.jsonl", "2019/12/31/rollout-s1.jsonl"},
		{"pi", "omp.jsonl", "--w--/s1.jsonl"},
		{"omp", "omp.jsonl", "-w/s1.jsonl"},
		{"opencode", "opencode.sql", ""},
		{"crush", "crush.sql", ""},
	} {
		t.Run(string(c.kind), func(t *testing.T) {
			l := newLab(t)
			path := filepath.Join(l.root, c.path)
			if c.path == "" {
				openDatabase(t, path, fixture(t, c.fixture))
			} else {
				appendTo(t, path, fixture(t, c.fixture))
			}
			want := Totals{
				Calls: 1, ToolCalls: 1, Denied: 1, Sessions: 1, Errors: map[Class]int{Quota: 2}, Transcript: path,
				Tokens: map[string]Tokens{"big": {Input: 100, Output: 20, CacheRead: 30}}, CostUSD: new(0.25),
			}
			reset := storyBegins.Add(time.Hour)
			switch c.kind {
			case "codex":
				want.CostUSD = nil
			case "crush":
				want.Tokens, reset = nil, time.Time{}
			}
			l.Watch("a", Subject{Kind: c.kind, Workdir: "/w", Root: l.root, Started: storyBegins, Single: true})
			l.await("a", func(t Totals) bool { return t.Calls == 1 })
			got := l.Finish("a")
			if f := got.Failing; f == nil || f.Class != Quota || !f.ResetAt.Equal(reset) || !got.LastSuccess.Equal(storyBegins.Add(3*time.Second)) || got.LastActivity.Before(f.At) {
				t.Errorf("failing %+v, in %+v", f, got)
			}
			if !got.Ending.Failed || got.Ending.Session != "s1" {
				t.Errorf("it ended with %+v", got.Ending)
			}
			want.Ending = got.Ending
			want.Failing, want.LastSuccess, want.LastActivity = got.Failing, got.LastSuccess, got.LastActivity
			if !reflect.DeepEqual(got, want) || l.Stats() != (Stats{}) {
				t.Errorf("got %+v and %+v, want %+v", got, l.Stats(), want)
			}
		})
	}
}

func TestStreamAloneGivesClaudesFigures(t *testing.T) {
	l := newLab(t)
	appendTo(t, l.root+".stream", fixture(t, "claude.stream.jsonl"))
	l.Watch("a", Subject{Kind: "claude-code", Workdir: "/w", Root: l.root, Started: storyBegins, Stream: l.root + ".stream"})
	got := l.Finish("a")
	if got.Calls != 1 || got.ToolCalls != 1 || got.Denied != 1 || got.Tokens["big"].Output != 20 || *got.CostUSD != 0.25 || got.Failing != nil {
		t.Errorf("got %+v", got)
	}
}

func TestAResultThatNamesNoModelStillGivesItsCost(t *testing.T) {
	l := newLab(t)
	appendTo(t, l.root+".stream", `{"type":"assistant","message":{"id":"m1","model":"big","usage":{"input_tokens":7}}}
{"type":"result","subtype":"success","total_cost_usd":0.5}
`)
	l.Watch("a", Subject{Kind: "claude-code", Workdir: "/w", Root: l.root, Started: storyBegins, Stream: l.root + ".stream"})
	if got := l.Finish("a"); got.CostUSD == nil || *got.CostUSD != 0.5 || got.Tokens["big"].Input != 7 {
		t.Errorf("got %+v", got)
	}
}

func TestClaudesBillIsVoidOnceACallFollowsIt(t *testing.T) {
	tally := newTally(storyBegins)
	read := claudeReader(tally)
	gjson.ForEachLine(fixture(t, "claude.jsonl")+`{"type":"assistant","timestamp":"2020-01-01T00:01:00Z","message":{"id":"m3","model":"big","usage":{"input_tokens":7}}}`,
		func(r gjson.Result) bool { read(r); return true })
	if got := tally.totals(); got.CostUSD != nil || got.Tokens["big"].Input != 107 || got.Failing != nil {
		t.Errorf("got %+v", got)
	}
}

func TestLockedDatabaseIsCountedAndReadLater(t *testing.T) {
	l := newLab(t)
	db := openDatabase(t, l.root, "PRAGMA locking_mode = EXCLUSIVE; "+fixture(t, "opencode.sql"))
	l.Watch("a", Subject{Kind: "opencode", Workdir: "/w", Root: l.root, Started: storyBegins})
	eventually(t, func() bool { return l.Stats().Unreadable > 0 })
	must(t, db.Close())
	l.await("a", func(t Totals) bool { return t.Calls == 1 })
}

func TestDatabaseIsFollowedAndABadRowCostsOnlyItself(t *testing.T) {
	l := newLab(t)
	l.Watch("a", Subject{Kind: "crush", Workdir: "/w", Root: l.root + "/crush.db", Started: storyBegins})
	db := openDatabase(t, l.root+"/crush.db", fixture(t, "crush.sql"))
	l.await("a", func(t Totals) bool { return t.Calls == 1 })
	_, err := db.Exec(`INSERT INTO messages VALUES ('cut', 's1', 'assistant', '[{"ty', 1577836806, 1577836806),
		('d', 's1', 'assistant', '[{"type":"finish","data":{"reason":"end_turn"}}]', 1577836807, 1577836807)`)
	must(t, err)
	l.await("a", func(t Totals) bool { return t.Calls == 2 && t.Failing == nil })
	if got := l.Finish("a"); l.Stats().Unreadable != 1 || got.CostUSD == nil {
		t.Errorf("got %+v and %+v", got, l.Stats())
	}
}

// FuzzRecords gives every reader the same lines. None may panic, count below zero or count a repeat.
func FuzzRecords(f *testing.F) {
	for _, name := range []string{"claude.jsonl", "claude.stream.jsonl", "codex.jsonl", "codex.stream.jsonl", "omp.jsonl"} {
		f.Add(fixture(f, name))
	}
	f.Add(`{"role":"assistant","finish":"stop","cost":1e99,"tokens":{"input":9e18,"output":9e18,"reasoning":9e18},"parts":[{"type":"finish"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, a := range adapters {
			recorded, streamed := newTally(time.Time{}), newTally(time.Time{})
			feed := func() Totals {
				read := func(r gjson.Result) { a.database.read(row{id: r.Raw, data: r}, recorded) }
				if a.files != nil {
					read = a.files.reader(recorded)
				}
				for line := range strings.Lines(text) {
					record := gjson.Parse(line)
					read(record)
					if a.Structured {
						a.files.identify(record)
						a.stream(record, streamed, storyBegins)
						Describe([]byte(line))
					}
				}
				return combine(recorded, streamed)
			}
			once, twice := feed(), feed()
			if once.Calls != twice.Calls || once.ToolCalls != twice.ToolCalls || once.CostUSD != nil && *once.CostUSD <= 0 || sum(once.Tokens) < 0 {
				t.Errorf("%s: %+v, and then %+v", a.Kind, once, twice)
			}
			for _, used := range once.Tokens {
				if used != used.max(Tokens{}) {
					t.Errorf("%s: tokens %+v", a.Kind, used)
				}
			}
		}
	})
}

// FuzzTail shows that it does not matter where a write ends.
func FuzzTail(f *testing.F) {
	f.Add("{\"a\":1}\r\n\nnot JSON\n{\"b\":\n{\"c\":3}", uint(12))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		follow := func(parts ...string) (records []string, bad int64) {
			file := tail{path: filepath.Join(t.TempDir(), "f")}
			for i, part := range parts {
				appendTo(t, file.path, part)
				n, err := file.read(i == len(parts)-1, func(r gjson.Result) bool { records = append(records, r.Raw); return true })
				must(t, err)
				bad += n
			}
			return records, bad
		}
		cut %= uint(len(text) + 1)
		whole, wholeBad := follow(text)
		if split, splitBad := follow(text[:cut], text[cut:]); !reflect.DeepEqual(whole, split) || wholeBad != splitBad {
			t.Errorf("%q and %d bad, but split %q and %d bad", whole, wholeBad, split, splitBad)
		}
	})
}
