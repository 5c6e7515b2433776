package output

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"pgregory.net/rapid"
)

func numbered(from, to int) string {
	var b strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&b, "line %04d\n", i)
	}
	return b.String()
}

func limited(t *testing.T, logMax, runLogMax int64) (*Logs, Config) {
	logs, dir := NewLogs(logr.Discard()), t.TempDir()
	logs.SetLimits(logMax, runLogMax)
	return logs, Config{Log: filepath.Join(dir, "a.log"), RunLog: filepath.Join(dir, "1.log")}
}

func rest(t *testing.T, r io.Reader) string {
	t.Helper()
	data, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func tail(t *testing.T, path string, lines int) *Reader {
	t.Helper()
	r, err := Tail(path, lines)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return r
}

func TestRotationKeepsFiveOlderFilesOfWholeLines(t *testing.T) {
	logs, c := limited(t, 105, 0)
	w := logs.OpenLines(c, LinesState{})
	put(w, new(Scanner), numbered(0, 95))
	w.Close()
	for i, path := range generations(c.Log) {
		if got, want := read(t, path), numbered(90-10*i, min(95, 100-10*i)); got != want {
			t.Errorf("%s holds %q, want %q", path, got, want)
		}
		if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
	for lines, want := range map[int]string{0: "", 5: numbered(90, 95), 27: numbered(68, 95), 999: numbered(40, 95), -1: numbered(40, 95)} {
		if got := rest(t, tail(t, c.Log, lines)); got != want {
			t.Errorf("the last %d lines: %q", lines, got)
		}
	}
	if got, _ := LastLines(c.Log, 2); !slices.Equal(got, []string{"line 0093", "line 0094"}) {
		t.Errorf("LastLines: %q", got)
	}
	if err := logs.Remove(c.Log); err != nil {
		t.Fatal(err)
	}
	if left, _ := filepath.Glob(c.Log + "*"); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestFollowingMissesNothingAcrossRotation(t *testing.T) {
	logs, c := limited(t, 100, 0)
	r := tail(t, c.Log, 10)
	w := logs.OpenLines(c, LinesState{})
	defer w.Close()
	for from, n := 0, 0; n < 45; from, n = from+n, n+1 {
		put(w, new(Scanner), numbered(from, from+n))
		if got := rest(t, r); got != numbered(from, from+n) {
			t.Fatalf("after lines %d to %d: %q", from, from+n, got)
		}
	}
}

func TestARunLogKeepsItsStartAMarkerAndItsEnd(t *testing.T) {
	logs, c := limited(t, 0, 2000)
	r := tail(t, c.RunLog, -1)
	var followed string
	for from := 0; from < 1000; from += 10 {
		// A new writer each time, as after a handover.
		w := logs.OpenLines(c, LinesState{})
		put(w, new(Scanner), numbered(from, from+10))
		w.Close()
		followed += rest(t, r)
	}
	log := read(t, c.RunLog)
	head, after, _ := strings.Cut(log, cutPrefix)
	count, end, _ := strings.Cut(after, "\n")
	left, _ := strconv.Atoi(count)
	all := numbered(0, 1000)
	if len(log) > 2000 || head != numbered(0, 100) || len(end) < 400 || !strings.HasSuffix(all, "\n"+end) || len(head)+left+len(end) != len(all) {
		t.Errorf("the log is %q", log)
	}
	if followed != all {
		t.Errorf("a follower saw %d bytes of %d", len(followed), len(all))
	}
}

func TestARunLogOfOneEndlessLineIsCutToo(t *testing.T) {
	logs, c := limited(t, 1<<20, 1<<20)
	w := logs.OpenLines(c, LinesState{})
	for range 100 {
		put(w, new(Scanner), strings.Repeat("x", 50_000))
	}
	w.Close()
	log := read(t, c.RunLog)
	_, after, _ := strings.Cut(log, cutPrefix)
	count, _, _ := strings.Cut(after, "\n")
	left, _ := strconv.Atoi(count)
	if kept := strings.Count(log, "x") - strings.Count(cutPrefix, "x"); kept+left != 5_000_000 || len(log) > 5<<18 {
		t.Errorf("%d bytes kept and %d counted, in a file of %d", kept, left, len(log))
	}
	if size := len(read(t, c.Log)); size > 5<<18 {
		t.Errorf("the durable log has %d bytes", size)
	}
}

func TestAFailedWriteIsReportedAndThenMarked(t *testing.T) {
	logs, dir := NewLogs(logr.Discard()), filepath.Join(t.TempDir(), "logs")
	os.WriteFile(dir, nil, 0o600)
	c := Config{Log: filepath.Join(dir, "a.log")}
	w := logs.OpenLines(c, LinesState{})
	defer w.Close()
	put(w, new(Scanner), "one\ntwo\n")
	if err := logs.Err(); err == nil || !strings.Contains(err.Error(), c.Log) {
		t.Fatalf("Err is %v", err)
	}
	os.Remove(dir)
	put(w, new(Scanner), "three\n")
	if got := read(t, c.Log); logs.Err() != nil || got != "[harness] 8 bytes of output were lost here: the log could not be written\nthree\n" {
		t.Errorf("the log is %q and Err is %v", got, logs.Err())
	}
}

func TestADeletedLogComesBack(t *testing.T) {
	logs, c := limited(t, 0, 0)
	w := logs.OpenLines(c, LinesState{})
	defer w.Close()
	os.Remove(c.Log)
	w.files[0].checked = time.Time{}
	if put(w, new(Scanner), "back\n"); read(t, c.Log) != "back\n" {
		t.Errorf("%q", read(t, c.Log))
	}
}

func streamOf(state StreamState, pieces ...string) string {
	var file strings.Builder
	logs := NewLogs(logr.Discard())
	for i, piece := range pieces {
		// Each piece goes to a new controller.
		s := logs.OpenStream(Config{Secrets: []string{plainSecret}}, state)
		s.Echo = func(p []byte) { file.Write(p) }
		if s.Write([]byte(piece)); i == len(pieces)-1 {
			s.Close()
		}
		state = s.Park()
	}
	return file.String()
}

func TestAnySplitGivesTheSameStream(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole, pieces := drawOutput(t, `{"a":"`, `"}`)
		if got, want := streamOf(StreamState{}, pieces...), streamOf(StreamState{}, whole); got != want {
			t.Fatalf("%q\n got %q\nwant %q", pieces, got, want)
		}
	})
}

func TestREQ18ALineOverTheCapBecomesAMarker(t *testing.T) {
	full := `"` + strings.Repeat("x", LineCap-2) + `"`
	want := full + "\n" + `{"type":"harness_marker","reason":"line_too_long","bytes":16777217}` + "\n{}\n"
	if got := streamOf(StreamState{}, full[:9], full[9:]+"\n"+full, " \n{}"); got != want {
		t.Errorf("got %d bytes that end in %q", len(got), got[max(0, len(got)-100):])
	}
}

func TestAfterACrashAStreamStaysJSON(t *testing.T) {
	c := Config{Stream: filepath.Join(t.TempDir(), "1.stream.jsonl")}
	os.WriteFile(c.Stream, []byte("{\"n\":1}\n{\"torn"), 0o600)
	s := NewLogs(logr.Discard()).OpenStream(c, StreamState{Cut: true})
	s.Write([]byte("end of a line\"}\n{\"n\":3}\n"))
	s.Close()
	if got := read(t, c.Stream); got != "{\"n\":1}\n"+`{"type":"harness_marker","reason":"line_cut","bytes":15}`+"\n{\"n\":3}\n" {
		t.Errorf("%q", got)
	}
	if got := streamOf(StreamState{Cut: true}, "{\"whole\":1}\n"); got != "{\"whole\":1}\n" {
		t.Errorf("a line that the crash did not cut: %q", got)
	}
}
