package output

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// writeAt logs text at a time in Unix milliseconds, through a new writer as after a handover.
func writeAt(logs *Logs, c Config, milli int, text string) {
	logs.now = func() time.Time { return time.UnixMilli(int64(milli)) }
	w := logs.OpenLines(c, LinesState{})
	put(w, new(Scanner), text)
	w.Close()
}

func openTimed(t *testing.T, path string, since time.Time, lines int) *TimedReader {
	t.Helper()
	r, err := TailWhile(path, since, Last(lines))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return r.Timed(since)
}

// timedLines returns the lines that r has now, each as "MILLI text".
func timedLines(t *testing.T, r *TimedReader) (lines []string) {
	t.Helper()
	at := ""
	cutter := LineCutter{Max: LineCap, Line: func(line []byte, _ int64) error {
		lines = append(lines, at+" "+string(line))
		return nil
	}}
	for {
		piece, err := r.Next()
		if errors.Is(err, io.EOF) {
			return lines
		} else if err != nil {
			t.Fatal(err)
		}
		at = "-"
		if !piece.At.IsZero() {
			at = fmt.Sprint(piece.At.UnixMilli())
		}
		cutter.Write(piece.Text)
	}
}

func wantTimed(t *testing.T, r *TimedReader, want ...string) {
	t.Helper()
	if got := timedLines(t, r); !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestEachLineKeepsItsTimeThroughRotationAndCuts(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		logs, c := limited(t, rapid.Int64Range(200, 900).Draw(rt, "log"), rapid.Int64Range(800, 2000).Draw(rt, "run log"))
		follower := openTimed(t, c.Log, time.Time{}, -1)
		defer follower.Close()
		var all, followed []string
		for i, count := range rapid.SliceOfN(rapid.IntRange(1, 15), 1, 40).Draw(rt, "writes") {
			text := numbered(len(all), len(all)+count)
			writeAt(logs, c, 1000+i, text)
			for line := range strings.Lines(text) {
				all = append(all, fmt.Sprint(1000+i, " ", strings.TrimSpace(line)))
			}
			followed = append(followed, timedLines(t, follower)...)
		}
		if !slices.Equal(followed, all) {
			rt.Fatalf("a follower got %q", followed)
		}
		since, count := rapid.IntRange(999, 1041).Draw(rt, "since"), rapid.IntRange(1, 100).Draw(rt, "lines")
		for _, path := range []string{c.Log, c.RunLog} {
			lines := func(since time.Time, count int) []string {
				r := openTimed(t, path, since, count)
				defer r.Close()
				return timedLines(t, r)
			}
			kept := lines(time.Time{}, -1)
			for _, line := range kept {
				if !slices.Contains(all, line) && !strings.Contains(line, cutPrefix) {
					rt.Fatalf("%s has %q", path, line)
				}
			}
			want := slices.DeleteFunc(kept, func(line string) bool { return line[:4] < fmt.Sprintf("%04d", since) })
			want = want[max(0, len(want)-count):]
			if got := lines(time.UnixMilli(int64(since)), count); !slices.Equal(got, want) {
				rt.Fatalf("%s: got %q\nwant %q", path, got, want)
			}
		}
	})
}

func TestALineHasTheTimeOfItsFirstByte(t *testing.T) {
	logs, c := limited(t, 0, 0)
	w := logs.OpenLines(c, LinesState{})
	for i, text := range []string{"Continue? ", "yes\nnext\n"} {
		logs.now = func() time.Time { return time.UnixMilli(int64(1 + i)) }
		put(w, new(Scanner), text)
		w.Show()
	}
	w.Close()
	wantTimed(t, openTimed(t, c.Log, time.Time{}, -1), "1 Continue? yes", "2 next")
	wantTimed(t, openTimed(t, c.Log, time.UnixMilli(2), -1), "2 next")
}

func TestALogWithoutTimesStillReads(t *testing.T) {
	logs, c := limited(t, 0, 0)
	os.WriteFile(c.Log+".1", []byte("older\n"), 0o600)
	os.WriteFile(c.Log, []byte("old\n"), 0o600)
	writeAt(logs, c, 5, "new\n")
	wantTimed(t, openTimed(t, c.Log, time.Time{}, -1), "- older", "- old", "5 new")
	for since, untimed := range map[int64]bool{4: true, 6: false} {
		if r := openTimed(t, c.Log, time.UnixMilli(since), -1); r.reader.Untimed != untimed {
			t.Errorf("since %d, Untimed is not %v", since, untimed)
		}
	}
	wantTimed(t, openTimed(t, c.Log, time.UnixMilli(4), -1), "5 new")
}

func TestSinceStartsAtItsFirstLine(t *testing.T) {
	logs, c := limited(t, 0, 0)
	writeAt(logs, c, 1, "early\n")
	if err := os.Truncate(c.Log, 1<<30); err != nil {
		t.Fatal(err)
	}
	writeAt(logs, c, 2, "middle\n")
	writeAt(logs, c, 3, "late\n")
	r := openTimed(t, c.Log, time.UnixMilli(3), -1)
	if want := int64(1<<30 + len("\nmiddle\n")); r.reader.offset != want {
		t.Fatalf("reading starts at %d, not at %d", r.reader.offset, want)
	}
	wantTimed(t, r, "3 late")
}

func TestAnEmptiedLogStartsAgain(t *testing.T) {
	logs, c := limited(t, 0, 0)
	c.Stream = filepath.Join(t.TempDir(), "1.stream.jsonl")
	w, s := logs.OpenLines(c, LinesState{}), logs.OpenStream(c, StreamState{})
	write := func(milli int64, text string) {
		logs.now = func() time.Time { return time.UnixMilli(milli) }
		put(w, new(Scanner), text)
		s.Write([]byte(text))
	}
	paths := []string{c.Log, c.RunLog, c.Stream}
	write(1, "1\n")
	write(2, numbered(0, 50))
	follower := openTimed(t, c.Log, time.Time{}, 1)
	wantTimed(t, follower, "2 line 0049")
	for _, path := range paths {
		os.Truncate(path, 0)
	}
	write(3, "one\ntwo\n")
	w.Close()
	s.Close()
	wantTimed(t, follower, "3 one", "3 two")
	for _, path := range paths {
		wantTimed(t, openTimed(t, path, time.Time{}, -1), "3 one", "3 two")
	}
	os.Truncate(c.Log, 0)
	writeAt(logs, c, 4, "with no writer\n")
	wantTimed(t, openTimed(t, c.Log, time.Time{}, -1), "4 with no writer")
}

func TestStampsThatACrashLeftAreDropped(t *testing.T) {
	logs, c := limited(t, 0, 0)
	writeAt(logs, c, 1, "one\n")
	// The stamp of a write that never happened, and half of another.
	os.WriteFile(c.Log+timesSuffix, append(stamp{4, 2}.appendTo(stamp{0, 1}.appendTo(nil)), 1, 2, 3), 0o600)
	writeAt(logs, c, 3, "three\n")
	wantTimed(t, openTimed(t, c.Log, time.Time{}, -1), "1 one", "3 three")
}
