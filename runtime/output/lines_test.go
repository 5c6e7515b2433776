package output

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/go-logr/logr"
	"pgregory.net/rapid"
)

func put(w *Lines, s *Scanner, text string) {
	for p := []byte(text); len(p) > 0; {
		if len(s.Partial) == 0 {
			if p = p[w.PutPlain(p):]; len(p) == 0 {
				break
			}
		}
		var t Token
		t, p = s.Next(p)
		w.Put(t)
	}
	w.Flush()
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	return string(data)
}

// logOf returns the log of pieces, each one read. With pauses, the process is quiet after each.
func logOf(pauses bool, pieces ...string) string {
	var log strings.Builder
	w := NewLogs(logr.Discard()).OpenLines(Config{Secrets: []string{plainSecret, oddSecret}}, LinesState{})
	w.Echo = func(p []byte) { log.Write(p) }
	var s Scanner
	for _, piece := range pieces {
		if put(w, &s, piece); pauses {
			w.Show()
		}
	}
	w.Close()
	return log.String()
}

func TestLinesAreStripped(t *testing.T) {
	for in, want := range map[string]string{
		"\x1b[1;31mred\x1b[0m\r\n\r\nlast":                 "red\n\nlast\n",
		"10%\r20%\r100%\r\r\n":                             "100%\n",
		"working...\r\x1b[Kdone\n":                         "done\n",
		"spin |\b/\b-\n_\bu":                               "spin -\nu\n",
		"a\x1b[3Cb\x1b[8Gc\tt\n":                           "a   b  c\tt\n",
		"\x1b]0;title\a\x1b]8;;http://x\x1b\\link\x1b(B\n": "link\n",
		"\x1bPq#0\x1b\\a\x1b_G\x1b\\b\x00\x07\x7f\u009bc":  "abc\n",
		"\x1b]0;never ended\nnext\n":                       "\nnext\n",
		"\x1b[12\nnext":                                    "\nnext\n",
		"日本\xff\xe6\x97語\n":                                "日本\uFFFD\uFFFD語\n",
		"hunter2\x1b[1m-hun\x1b[mter2\n":                   "[REDACTED]\n",
	} {
		if got := logOf(false, in); got != want {
			t.Errorf("%q gave %q, want %q", in, got, want)
		}
	}
}

func TestPrintable(t *testing.T) {
	if got := Printable("a\x1b]52;c;eA==\a\x1b[2Jb\r\nc\u202ed\x9b"); got != "ab cd\uFFFD" {
		t.Errorf("%q", got)
	}
}

func drawOutput(t *rapid.T, more ...string) (whole string, pieces []string) {
	whole = strings.Join(rapid.SliceOfN(rapid.SampledFrom(append(more,
		"word", "x", " ", "\n", "日本", "\xe6", "\x1b[31m", "\x1b]0;t\x1b\\", "\x1bPx\x1b[m", " hunter2", "="+plainSecret, "="+oddSecret,
		" "+githubToken, "Authorization: token abc123", "Authorization: ", " Bearer abcdefghij0123456789abc", "https://me:pw@host", "http://host:80",
		"\n"+keyBegin+"\n"+keyLine+"\nAbC=\n"+keyEnd,
	)), 0, 12).Draw(t, "parts"), "")
	for rest := whole; rest != ""; {
		n := rapid.IntRange(1, min(len(rest), 40)).Draw(t, "size")
		pieces, rest = append(pieces, rest[:n]), rest[n:]
	}
	return whole, pieces
}

func TestAnySplitGivesTheSameLog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole, pieces := drawOutput(t, "\r", "\b", "\x1b[K", "\x1b[2D", "\x1b", "\x1b]", "\x1b[")
		if got, want := logOf(false, pieces...), logOf(false, whole); got != want {
			t.Fatalf("%q\n got %q\nwant %q", pieces, got, want)
		}
	})
}

func TestPausesBetweenReadsRevealNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole, pieces := drawOutput(t)
		if got, want := logOf(true, pieces...), logOf(false, whole); got != want {
			t.Fatalf("%q\n got %q\nwant %q", pieces, got, want)
		}
	})
}

func FuzzStrip(f *testing.F) {
	f.Add("a\x1b[1mb\r\n\x1b]0;t\x1b\\日\x1bP\x1b\x1b[2D\xf0\x9f", uint8(3))
	f.Fuzz(func(t *testing.T, in string, size uint8) {
		var pieces []string
		for rest := in; rest != ""; {
			n := min(len(rest), int(size)+1)
			pieces, rest = append(pieces, rest[:n]), rest[n:]
		}
		log := logOf(false, in)
		if !utf8.ValidString(log) || strings.ContainsFunc(log, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
			t.Fatalf("not plain text: %q", log)
		}
		if split := logOf(false, pieces...); split != log && len(log) < longLine {
			t.Fatalf("whole %q, in pieces %q", log, split)
		}
	})
}

func TestAnEndlessLineIsWrittenWholeAndMasked(t *testing.T) {
	unit := strings.Repeat("x", 4000) + plainSecret[:7]
	pieces := []string{unit}
	for range 100 {
		pieces = append(pieces, plainSecret[7:]+unit)
	}
	if got, want := logOf(false, pieces...), strings.ReplaceAll(strings.Join(pieces, ""), plainSecret, Redacted)+"\n"; got != want {
		t.Errorf("got %d bytes, want %d", len(got), len(want))
	}
}

func TestParallelRunsDoNotShareALine(t *testing.T) {
	logs, c := NewLogs(logr.Discard()), Config{Log: filepath.Join(t.TempDir(), "logs", "a.log")}
	one, two := logs.OpenLines(c, LinesState{}), logs.OpenLines(c, LinesState{})
	put(one, new(Scanner), "Continue? ")
	one.Show()
	if got := read(t, c.Log); got != "Continue? " {
		t.Fatalf("the prompt is not in the log: %q", got)
	}
	put(two, new(Scanner), "other\n")
	put(one, new(Scanner), "\nnext\n")
	logs.Note(c, "spawn\nfailed")
	one.Close()
	two.Close()
	if got := read(t, c.Log); got != "Continue? \nother\nnext\n[harness] spawn failed\n" {
		t.Errorf("%q", got)
	}
}

func TestANewSourceSecretIsMaskedInRunningProcesses(t *testing.T) {
	logs, c := NewLogs(logr.Discard()), Config{Log: filepath.Join(t.TempDir(), "a.log")}
	w := logs.OpenLines(c, LinesState{})
	put(w, new(Scanner), "first\n")
	logs.SetSecrets([]string{plainSecret})
	put(w, new(Scanner), plainSecret+"\n")
	w.Close()
	if got := read(t, c.Log); got != "first\n[REDACTED]\n" {
		t.Errorf("%q", got)
	}
}
