package agent

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting")
		}
	}
}

func appendTo(t testing.TB, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(t, err)
	defer f.Close()
	_, err = f.WriteString(text)
	must(t, err)
}

// lab is an observer, and a transcript root that does not exist yet.
type lab struct {
	*Observer
	t      testing.TB
	root   string
	latest sync.Map
}

func newLab(t testing.TB) *lab {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	l := &lab{t: t, root: filepath.Join(resolve(t.TempDir()), "deep", "root")}
	l.restart()
	return l
}

func (l *lab) restart() {
	l.Observer = NewObserver(logr.Discard(), func(token string, t Totals) { l.latest.Store(token, t) })
	l.t.Cleanup(l.Close)
}

func (l *lab) await(token string, done func(Totals) bool) (got Totals) {
	l.t.Helper()
	eventually(l.t, func() bool {
		v, _ := l.latest.Load(token)
		got, _ = v.(Totals)
		return done(got)
	})
	return got
}

func (l *lab) wantCalls(token string, want int) Totals {
	l.t.Helper()
	got := l.Finish(token)
	if got.Calls != want {
		l.t.Errorf("%s made %d calls, want %d", token, got.Calls, want)
	}
	return got
}

func second(n int) time.Time { return storyBegins.Add(time.Duration(n) * time.Second) }

func (l *lab) subject(started int, single bool) Subject {
	return Subject{Kind: "claude-code", Workdir: "/w", Root: l.root, Started: second(started), Single: single}
}

func (l *lab) path(session string) string { return filepath.Join(l.root, "-w", session+extension) }

func callLine(session string, at int) string {
	return fmt.Sprintf(`{"type":"assistant","sessionId":%q,"cwd":"/w","timestamp":%q,"message":{"id":"%[1]s%[3]d"}}`+"\n", session, second(at).Format(time.RFC3339), at)
}

// calls adds a model call at each of those seconds to a session.
func (l *lab) calls(session string, seconds ...int) {
	for _, at := range seconds {
		appendTo(l.t, l.path(session), callLine(session, at))
	}
}

func TestTranscriptIsFollowedFromBeforeItsDirectoryExists(t *testing.T) {
	l := newLab(t)
	l.Watch("a", l.subject(0, false))
	time.Sleep(2 * debounce)
	for i := range 3 {
		l.calls("s", i+1)
		l.await("a", func(t Totals) bool { return t.Calls == i+1 })
	}
	appendTo(t, filepath.Join(l.root, "-w", "s", "subagents", "agent-1.jsonl"), callLine("s", 9))
	if got := l.await("a", func(t Totals) bool { return t.Calls == 4 }); got.Sessions != 1 || got.Transcript != l.path("s") {
		t.Errorf("got %+v", got)
	}
	must(t, os.RemoveAll(l.root))
	l.calls("next", 10)
	l.await("a", func(t Totals) bool { return t.Calls == 5 && t.Sessions == 2 })
	l.Finish("a")
	if l.Close(); len(l.followers) != 0 || len(l.due) != 0 {
		t.Errorf("still following %v", l.followers)
	}
}

func TestStreamIDsTellParallelRunsApart(t *testing.T) {
	l := newLab(t)
	l.Watch("resident", l.subject(0, false))
	for _, name := range []string{"a", "b"} {
		s := l.subject(1, true)
		s.Stream = l.root + name
		l.Watch(name, s)
	}
	l.calls("of-a", 2)
	l.calls("of-b", 2, 3)
	l.calls("of-resident", 4, 5, 6)
	time.Sleep(2 * debounce) // the streams lag behind
	for _, name := range []string{"a", "b"} {
		appendTo(t, l.root+name, `{"type":"system","session_id":"of-`+name+`"}`+"\n")
	}
	l.wantCalls("a", 1)
	l.wantCalls("b", 2)
	if l.wantCalls("resident", 3); l.Stats() != (Stats{}) {
		t.Errorf("stats %+v", l.Stats())
	}
}

func TestSessionThatCouldBeEithersIsNeithers(t *testing.T) {
	l := newLab(t)
	l.Watch("a", l.subject(0, true))
	l.Watch("b", l.subject(1, true))
	l.calls("s", 2)
	if !l.wantCalls("a", 0).Ambiguous || !l.wantCalls("b", 0).Ambiguous || l.Stats().Ambiguous != 1 {
		t.Errorf("stats %+v", l.Stats())
	}
}

func TestOneShotsThatStartInTurnEachOwnOneSession(t *testing.T) {
	l := newLab(t)
	l.calls("of-a-person", 0, 5, 6, 7)
	l.Watch("a", l.subject(1, true))
	l.Watch("b", l.subject(3, true))
	l.calls("of-a", 2)
	l.calls("of-b", 4, 5)
	l.calls("of-a-person-later", 6, 7, 8)
	l.wantCalls("a", 1)
	l.wantCalls("b", 2)
}

func TestResumedSessionCountsFromTheStart(t *testing.T) {
	l := newLab(t)
	l.calls("s", 1, 2, 11)
	l.Watch("a", l.subject(10, false))
	l.wantCalls("a", 1)
}

func TestSessionOfAnotherDirectoryWithTheSameNameIsLeft(t *testing.T) {
	l := newLab(t)
	appendTo(t, l.path("s"), strings.Replace(callLine("s", 1), `"/w"`, `"/.w"`, 1))
	l.Watch("a", l.subject(0, false))
	l.wantCalls("a", 0)
}

func TestNewObserverArrivesAtTheSameFigures(t *testing.T) {
	l := newLab(t)
	resident, job := l.subject(0, false), l.subject(2, true)
	job.Stream = l.root + ".stream"
	l.Watch("resident", resident)
	l.Watch("job", job)
	appendTo(t, job.Stream, `{"type":"system","session_id":"of-job"}`+"\n")
	l.calls("of-resident", 1)
	l.calls("of-job", 3, 4)
	l.wantCalls("job", 2)
	resident.Claims = l.await("resident", func(t Totals) bool { return t.Calls == 1 }).Claims
	stored, err := json.Marshal(resident)
	must(t, err)
	l.Close()

	l.restart()
	var restored Subject
	must(t, json.Unmarshal(stored, &restored))
	l.Watch("resident", restored)
	l.calls("begun-meanwhile", 5, 6, 7, 8)
	l.wantCalls("resident", 5)
}

func TestBadLinesAndRotationCostOnlyThemselves(t *testing.T) {
	l := newLab(t)
	l.Watch("a", l.subject(0, true))
	huge := `{"type":"user","x":"` + strings.Repeat("x", maxLine) + "\"}\n"
	long := strings.Replace(callLine("s", 2), "{", `{"x":"`+strings.Repeat("x", 1<<20)+`",`, 1)
	deep := `{"a":` + strings.Repeat("[", 1<<20) + "\n"
	last := callLine("s", 3)
	appendTo(t, l.path("s"), callLine("s", 1)+"{\"type\":\"assi\n"+huge+`{"unknown":1}`+"\n"+deep+long+last[:20])
	l.await("a", func(t Totals) bool { return t.Calls == 2 })
	appendTo(t, l.path("s"), last[20:])
	l.await("a", func(t Totals) bool { return t.Calls == 3 })
	appendTo(t, l.root+".new", last+callLine("s", 4))
	must(t, os.Rename(l.root+".new", l.path("s")))
	if l.wantCalls("a", 4); l.Stats().Unreadable != 5 {
		t.Errorf("stats %+v", l.Stats())
	}
}

func TestNothingIsDueWhileNothingChanges(t *testing.T) {
	l := newLab(t)
	l.calls("s", 1)
	must(t, openDatabase(t, l.root+".db", fixture(t, "opencode.sql")).Close())
	l.Watch("files", l.subject(0, false))
	l.Watch("database", Subject{Kind: "opencode", Workdir: "/w", Root: l.root + ".db", Started: storyBegins})
	l.await("database", func(t Totals) bool { return t.Calls == 1 })
	quiet := 0
	eventually(t, func() bool {
		due := make(chan int)
		l.post(func() { due <- len(l.due) })
		if quiet++; <-due > 0 {
			quiet = 0
		}
		return quiet > 50
	})
}

// BenchmarkRunAmongOldTranscripts is the observer's whole work for a run whose directory has 10,000 older ones.
func BenchmarkRunAmongOldTranscripts(b *testing.B) {
	l := newLab(b)
	for i := range 10_000 {
		l.calls(fmt.Sprint(i), -1000)
		must(b, os.Chtimes(l.path(fmt.Sprint(i)), second(-1000), second(-1000)))
	}
	l.calls("s", 1)
	for b.Loop() {
		l.Watch("a", l.subject(0, false))
		l.wantCalls("a", 1)
	}
}

func BenchmarkStream(b *testing.B) {
	l := newLab(b)
	s := l.subject(0, true)
	s.Stream = l.root + ".stream"
	text := strings.Repeat(strings.ReplaceAll(fixture(b, "claude.stream.jsonl"), "Looking.", strings.Repeat("word ", 1000)), 2000)
	appendTo(b, s.Stream, text)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		l.Watch("a", s)
		l.wantCalls("a", 1)
	}
}
