package agent

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"harness/schema"
	"harness/schema/result"
)

func (l *lab) wrapper() Subject {
	s := l.subject(0, false)
	s.Wraps = true
	s.Nested = true
	return s
}

// callsIn is calls for a session of another directory.
func (l *lab) callsIn(dir, session string, seconds ...int) {
	for _, at := range seconds {
		line := strings.Replace(callLine(session, at), `"/w"`, fmt.Sprintf("%q", dir), 1)
		appendTo(l.t, filepath.Join(l.root, strings.ReplaceAll(dir, "/", "-"), session+extension), line)
	}
}

func billLine(session string, usd float64) string {
	return fmt.Sprintf(`{"type":"cost-state","sessionId":%q,"modelUsage":{"big":{"inputTokens":1,"costUSD":%v}}}`+"\n", session, usd)
}

func TestWrapperOwnsSessionsBelowItsWorkdirAndNoneBesideIt(t *testing.T) {
	l := newLab(t)
	l.Watch("a", l.wrapper())
	l.calls("here", 1)
	l.callsIn("/w/sub", "below", 2, 3)
	l.callsIn("/w-2", "beside", 4, 5, 6, 7)
	l.wantCalls("a", 3)
}

func TestSessionBelowAWrapperStaysWithTheRunThatWorksThere(t *testing.T) {
	l := newLab(t)
	inner := l.subject(0, true)
	inner.Workdir = "/w/sub"
	l.Watch("outer", l.wrapper())
	l.Watch("inner", inner)
	l.callsIn("/w/sub", "s", 1)
	l.wantCalls("outer", 0)
	l.wantCalls("inner", 1)
}

func TestVisitCountsOnlyWhileItLasted(t *testing.T) {
	l := newLab(t)
	s := l.wrapper()
	s.Claims.Visits = []Visit{{Root: l.root, Dir: "/x", Since: second(10), Until: second(20)}}
	l.callsIn("/x", "during", 11, 12)
	l.callsIn("/x", "after", 21)
	l.callsIn("/x", "resumed-after", 1, 22)
	l.Watch("a", s)
	if got := l.wantCalls("a", 2); got.Gap != "" || !got.Claims.Equal(s.Claims) {
		t.Errorf("got %+v", got)
	}
}

func TestSessionResumedByIDCountsWhereverItBegan(t *testing.T) {
	const id = "0b1c2d3e-0000-4000-8000-0123456789ab"
	l := newLab(t)
	l.callsIn("/x", id, -5, -4, 1)
	l.callsIn("/x", "of-a-person", 2, 3)
	s := l.wrapper()
	s.Claims.Resumed = resumedIDs([]string{"claude", "--resume", id, "-p"})
	l.Watch("a", s)
	l.wantCalls("a", 1)
}

func TestBadLineOfAnEarlierRunIsNoGap(t *testing.T) {
	l := newLab(t)
	appendTo(t, l.path("s"), callLine("s", -5)+"{\"type\":\"assi\n"+callLine("s", 1)+callLine("s", 2))
	l.Watch("a", l.wrapper())
	if got := l.wantCalls("a", 2); got.Gap != "" {
		t.Errorf("the gap is %q", got.Gap)
	}
}

func TestStepsAreAddedToWhatTheStreamTells(t *testing.T) {
	l := newLab(t)
	s := l.wrapper()
	s.Single = true
	s.Stream = l.root + ".stream"
	l.Watch("a", s)
	l.calls("pre-run", 1)
	appendTo(t, l.path("pre-run"), billLine("pre-run", 1))
	l.await("a", func(t Totals) bool { return t.CostUSD != nil })
	appendTo(t, s.Stream, `{"type":"result","session_id":"main","total_cost_usd":2}`+"\n")
	l.calls("main", 2)
	if got := l.await("a", func(t Totals) bool { return t.Calls == 2 }); got.CostUSD != nil || got.PartialUSD != 1 {
		t.Errorf("before the second bill: %+v", got)
	}
	appendTo(t, l.path("main"), billLine("main", 2))
	if got := l.Finish("a"); got.CostUSD == nil || *got.CostUSD != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestOneSessionsBillDoesNotCoverAnother(t *testing.T) {
	l := newLab(t)
	l.calls("killed", 1)
	l.calls("ended", 2)
	appendTo(t, l.path("ended"), billLine("ended", 1))
	l.Watch("a", l.wrapper())
	if got := l.wantCalls("a", 2); got.CostUSD != nil {
		t.Errorf("the cost is %v", *got.CostUSD)
	}
}

func TestGaps(t *testing.T) {
	for name, c := range map[string]struct {
		transcript, stream string
		want               result.Gap
	}{
		"nothing":                 {want: result.GapNoTrace},
		"a session with no call":  {stream: `{"type":"thread.started","thread_id":"s1"}`},
		"a turn but no session":   {stream: `{"type":"thread.started","thread_id":"s1"}` + "\n" + `{"type":"turn.completed"}`, want: result.GapMissing},
		"a whole transcript":      {transcript: fixture(t, "codex.jsonl")},
		"a transcript with a cut": {transcript: fixture(t, "codex.jsonl") + `{"type":"token_us`, want: result.GapUnreadable},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			appendTo(t, l.root+"/2020/01/01/rollout-s1.jsonl", c.transcript)
			appendTo(t, l.root+".stream", c.stream)
			l.Watch("a", Subject{Kind: "codex", Workdir: "/w", Root: l.root, Started: storyBegins, Stream: l.root + ".stream"})
			if got := l.Finish("a").Gap; got != c.want {
				t.Errorf("the gap is %q, want %q", got, c.want)
			}
		})
	}
}

func TestPisCallsOutsideTheConversationCount(t *testing.T) {
	l := newLab(t)
	text := fixture(t, "omp.jsonl")
	for _, kind := range []string{"compaction", "branch_summary", "usage", "model_usage"} {
		text += fmt.Sprintf(`{"type":%q,"id":%[1]q,"timestamp":"2020-01-01T00:01:00Z","usage":{"input":1000,"cost":{"total":1}}}`+"\n", kind)
	}
	appendTo(t, l.root+"/--w--/s1.jsonl", text)
	l.Watch("a", Subject{Kind: "pi", Workdir: "/w", Root: l.root, Started: storyBegins})
	if got := l.wantCalls("a", 5); got.Tokens["big"].Input != 4100 || got.CostUSD == nil || *got.CostUSD != 4.25 {
		t.Errorf("got %+v", got)
	}
}

func TestCrushIsFoundOnEitherSideOfTheRepositorysRoot(t *testing.T) {
	l := newLab(t)
	openDatabase(t, l.root+"/.crush/crush.db", fixture(t, "crush.sql"))
	must(t, os.MkdirAll(l.root+"/repo/.git", 0o700))
	s := Locate(&schema.Harness{Kind: "crush", Prompt: "go"}, l.root+"/repo", []string{"HOME=" + l.root}, "", storyBegins)
	if s.Root != l.root+"/repo/.crush/crush.db" {
		t.Errorf("the root is %s", s.Root)
	}
	l.Watch("older release", s)
	l.wantCalls("older release", 1)
}

func TestResumedCrushSessionCostsWhatWasAdded(t *testing.T) {
	l := newLab(t)
	db := openDatabase(t, l.root+"/.crush/crush.db", fixture(t, "crush.sql"))
	l.Watch("a", Locate(&schema.Harness{Kind: "crush"}, l.root, []string{"HOME=" + l.root}, "", second(100)))
	_, err := db.Exec(`UPDATE sessions SET cost = 9.5, updated_at = 1577837000 WHERE id = 'older';
		INSERT INTO messages VALUES ('d', 'older', 'assistant', '[{"type":"finish","data":{"reason":"end_turn"}}]', 1577837000, 1577837000),
		('e', 'older', 'tool', '[{"type":"tool_result","data":{"name":"bash","is_error":true,"content":"User denied permission"}}]', 1577837000, 1577837000)`)
	must(t, err)
	got := l.wantCalls("a", 1)
	if got.CostUSD == nil || *got.CostUSD != 0.5 || !slices.Equal(got.Ending.DeniedTools, []string{"bash"}) {
		t.Errorf("got %+v", got)
	}
}

func TestSessionBelowAWrapperIsLeftToSomeoneWhoseCLIWorksThere(t *testing.T) {
	l := newLab(t)
	top := resolve(t.TempDir())
	must(t, os.Mkdir(top+"/sub", 0o700))
	person := exec.Command("cat")
	person.Args = []string{"pi"}
	if target, _ := filepath.EvalSymlinks(person.Path); filepath.Base(target) != "cat" {
		t.Skip("needs a cat that runs under any name")
	}
	person.Dir = top + "/sub"
	input, err := person.StdinPipe()
	must(t, err)
	must(t, person.Start())
	defer person.Wait()
	defer input.Close()
	l.Watch("a", Subject{Kind: "pi", Workdir: top, Root: l.root, Started: storyBegins.Add(-time.Second), Wraps: true, Nested: true})
	appendTo(t, filepath.Join(l.root, piDirectory(person.Dir), "s.jsonl"), strings.ReplaceAll(fixture(t, "omp.jsonl"), `"/w"`, `"`+person.Dir+`"`))
	l.wantCalls("a", 0)
}

func TestClaudeKeepsTheCapUnlessHarnessCanPriceAnotherMakersModel(t *testing.T) {
	for _, c := range []struct {
		model          string
		priced, isTold bool
	}{{"best", false, true}, {"glm", false, true}, {"opus", true, true}, {"glm", true, false}} {
		if got := ToLaunch(&schema.Harness{Model: c.model, MaxCostUSD: 1}, c.priced); (got.MaxCostUSD > 0) != c.isTold {
			t.Errorf("%+v: the cap is %v", c, got.MaxCostUSD)
		}
	}
}
