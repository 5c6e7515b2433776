package terminal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmbracelet/x/term"
	"github.com/creack/pty"
	"github.com/go-logr/logr"
	"pgregory.net/rapid"

	"harness/runtime/output"
)

const secret = "hunter2-0123456789-hunter2"

// bench is a Hub on a real PTY, whose other end the test holds.
type bench struct {
	*Hub
	t       testing.TB
	process Process
	tty     *os.File
}

func newBench(t testing.TB, change ...func(*Process)) *bench {
	master, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	term.MakeRaw(tty.Fd())
	pty.Setsize(master, &pty.Winsize{Cols: 80, Rows: 24})
	b := &bench{t: t, tty: tty, process: Process{Master: master, Output: output.Config{Log: filepath.Join(t.TempDir(), "a.log"), Secrets: []string{secret}}}}
	for _, f := range change {
		f(&b.process)
	}
	b.Hub = Open(output.NewLogs(logr.Discard()), b.process)
	t.Cleanup(func() {
		b.Close()
		master.Close()
		tty.Close()
	})
	return b
}

func (b *bench) print(format string, args ...any) { b.Write(fmt.Appendf(nil, format, args...)) }

func (b *bench) handOver() {
	p := b.process
	p.Parked = b.Park()
	b.Hub = Open(output.NewLogs(logr.Discard()), p)
}

func (b *bench) log() string {
	data, _ := os.ReadFile(b.process.Output.Log)
	return string(data)
}

func (b *bench) wantLog(want string) {
	b.t.Helper()
	if got := b.log(); got != want {
		b.t.Fatalf("the log is\n%q, want\n%q", got, want)
	}
}

// wantInput reads what the process is sent.
func (b *bench) wantInput(want string) {
	b.t.Helper()
	var got []byte
	for buf := make([]byte, 256); len(got) < len(want); {
		n, err := b.tty.Read(buf)
		if err != nil {
			b.t.Fatal(err)
		}
		got = append(got, buf[:n]...)
	}
	if string(got) != want {
		b.t.Fatalf("the process got %q, want %q", got, want)
	}
}

// glass stands for a person's terminal.
type glass struct {
	screen *screen
	modes  modes
}

func newGlass(sz size) *glass {
	g := new(glass)
	g.screen = newScreen(sz, &g.modes)
	return g
}

func (g *glass) write(p []byte) {
	var scanner output.Scanner
	for len(p) > 0 {
		var t output.Token
		t, p = scanner.Next(p)
		g.modes.put(t)
		g.screen.put(t)
	}
}

func picture(s *screen) string {
	var rows []string
	for _, row := range s.rows() {
		rows = append(rows, strings.TrimRight(styled(row, len(row)), " "))
	}
	return strings.TrimRight(strings.Join(rows, "\n"), "\n")
}

// watcher is a viewer that keeps all that it is sent.
type watcher struct {
	t    testing.TB
	conn net.Conn
	mu   sync.Mutex
	got  []byte
	end  bool
}

func (b *bench) watch(o Options) *watcher {
	ours, theirs := net.Pipe()
	w := &watcher{t: b.t, conn: ours}
	go b.Serve(theirs, o)
	go func() {
		for {
			kind, payload, err := readFrame(ours, nil)
			if err != nil {
				return
			}
			w.mu.Lock()
			w.got, w.end = append(w.got, payload...), kind == frameEnded
			w.mu.Unlock()
		}
	}()
	b.t.Cleanup(func() { ours.Close() })
	w.until("the first screen", func(got []byte) bool { return len(got) > 0 })
	return w
}

func (w *watcher) until(what string, done func(got []byte) bool) {
	w.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(2 * time.Millisecond) {
		w.mu.Lock()
		ok, got := done(w.got), w.got
		w.mu.Unlock()
		if ok {
			return
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("waiting for %s, got %q", what, got[max(0, len(got)-2000):])
		}
	}
}

func (w *watcher) sees(text string) {
	w.t.Helper()
	w.until(text, func(got []byte) bool { return bytes.Contains(got, []byte(text)) })
}

func (w *watcher) shows(sz size, want string) {
	w.t.Helper()
	w.until(want, func(got []byte) bool {
		g := newGlass(sz)
		g.write(got)
		return picture(g.screen) == want
	})
}

func (w *watcher) send(kind byte, payload []byte) { w.conn.Write(appendFrames(nil, kind, payload)) }

func TestAPromptReachesTheLogWithoutItsNewline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		b.print("Key: %s", secret[:9])
		time.Sleep(time.Second)
		b.wantLog("Key: ")
		b.handOver()
		b.print("%s ok\x1b[3", secret[9:])
		b.handOver()
		b.print("1m!\r\n")
		b.wantLog("Key: [REDACTED] ok!\n")
	})
}

func TestAFullScreenProgramIsLoggedAsLinesNotRepaints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		b.print("before\r\n\x1b[?1049h")
		for frame := range 300 {
			b.print("\x1b[H\x1b[2J┌──┐\x1b[2;1HTitle\x1b[2;10Hhere\x1b[5;1Hframe %d", frame)
			if frame > 100 {
				b.print("\x1b[3;71H%s", secret)
			}
			if time.Sleep(100 * time.Millisecond); frame == 200 {
				b.handOver()
			}
		}
		time.Sleep(5 * time.Second)
		log := b.log()
		if strings.Count(log, "Title    here\n") != 1 || strings.Count(log, "frame") > 6 || !strings.HasSuffix(log, "frame 299\n") ||
			strings.Count(log, " [REDACTED]\n") != 1 || strings.Contains(log, "hunter") {
			t.Fatalf("the log is\n%s", log)
		}
		b.print("\x1b[?1049lafter\r\n")
		b.Close()
		b.wantLog(log + "after\n")
	})
}

func TestStreamedRowsAreLoggedWholeAndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		const answer = "The first row takes a while to arrive.\nShort.\nAnd so does the third, as it happens.\n"
		b.print("\x1b[H")
		for _, r := range strings.ReplaceAll(answer, "\n", "\r\n") {
			b.print("%c", r)
			time.Sleep(30 * time.Millisecond)
		}
		time.Sleep(5 * time.Second)
		b.wantLog(answer)
	})
}

func TestLinesAroundAProgressDisplayAreAllLogged(t *testing.T) {
	b := newBench(t)
	var want strings.Builder
	for i := range 600 {
		line := fmt.Sprintf("built %d %s.", i/2, strings.Repeat("long ", i%40))
		want.WriteString(line + "\n")
		if b.print("%s\r\n", line); i%200 < 50 {
			b.print("[==>  ] %d\r\n\x1b[A\x1b[2K", i)
		}
	}
	if _, ok := b.Screen(); ok {
		t.Error("the emulator is still there after many plain lines")
	}
	b.Close()
	got := regexp.MustCompile(`(?m)^\[==>.*\n`).ReplaceAllString(b.log(), "")
	if got != want.String() || strings.Count(b.log(), "[==>") > 3 {
		t.Errorf("the log is\n%s", b.log())
	}
}

func TestQueriesAreAnsweredOnceAndKeptFromViewers(t *testing.T) {
	b := newBench(t)
	w := b.watch(Options{Cols: 80, Rows: 24})
	b.print("one\r\n日本\x1b[6n\x1b]11;?\a\x1b[?2004h\x1b[?2004$p\x1b[?u\x1b[c")
	b.wantInput("\x1b[2;5R\x1b]11;rgb:0000/0000/0000\a\x1b[?2004;1$y\x1b[?62;22c")
	b.print("\x1b[10;20H\x1b[6nend")
	b.wantInput("\x1b[10;20R")
	w.sees("end")
	w.until("no query", func(got []byte) bool {
		return !bytes.Contains(got, []byte("6n")) && !bytes.Contains(got, []byte("11;?"))
	})
	b.handOver()
	b.watch(Options{}).send(frameInput, []byte("k"))
	b.wantInput("k")
}

func TestViewersOfDifferentSizes(t *testing.T) {
	b := newBench(t)
	large := b.watch(Options{Cols: 30, Rows: 6})
	small := b.watch(Options{Cols: 10, Rows: 3})
	b.watch(Options{Cols: 5, Rows: 2, ReadOnly: true})
	if rows, cols, _ := pty.Getsize(b.tty); rows != 3 || cols != 10 {
		t.Errorf("the PTY is %dx%d", cols, rows)
	}
	b.print("\x1b[?1049h\x1b[Hgone\r\nabcdefghi日本\r\nlast")
	want := "abcdefghi\n日本\nlast"
	small.shows(size{10, 3}, want)
	large.shows(size{30, 6}, want)
	small.conn.Close()
	large.until("the PTY to grow", func([]byte) bool {
		rows, cols, _ := pty.Getsize(b.tty)
		return rows == 6 && cols == 30
	})
	b.print("\x1b[6;28Hend")
	large.shows(size{30, 6}, want+"\n\n\n"+strings.Repeat(" ", 27)+"end")
	b.Close()
	large.until("the end", func([]byte) bool { return large.end })
}

func TestMarginsSetForTheSizeBeforeAnAttachSpanTheNewOne(t *testing.T) {
	b := newBench(t)
	w := b.watch(Options{Cols: 80, Rows: 30})
	b.mu.Lock()
	b.resized = time.Now().Add(time.Hour)
	b.mu.Unlock()
	want := "top" + strings.Repeat("\nrow", 29)
	b.print("\x1b[1;24r%s", strings.ReplaceAll(want, "\n", "\r\n"))
	w.shows(size{80, 30}, want)
}

func TestAViewerThatDoesNotReadHoldsNothingUp(t *testing.T) {
	b := newBench(t)
	w := b.watch(Options{Cols: 80, Rows: 24})
	w.mu.Lock()
	block := bytes.Repeat([]byte(strings.Repeat("x", 70)+"\r\n"), 1000)
	for range 100 {
		b.Write(block)
	}
	b.print("\x1b[?2004hthe end")
	w.mu.Unlock()
	w.sees("the end")
	w.sees("\x1b[?2004h")
	w.until("a skip", func(got []byte) bool { return len(got) < 4*maxQueue })
}

func TestREQ12KeysDoNotReachARunWhoseStdinIsThePrompt(t *testing.T) {
	b := newBench(t, func(p *Process) { p.StdinIsPrompt = true })
	w := b.watch(Options{})
	w.send(frameInput, []byte("typed"))
	w.until("the reason, again", func(got []byte) bool { return bytes.Count(got, []byte("stdin is the prompt")) == 2 })
	b.print("\x1b[5n")
	b.wantInput("\x1b[0n")
}

func TestREQ18NoEmulator(t *testing.T) {
	before := emulators.Load()
	b := newBench(t, func(p *Process) { p.Master = nil })
	b.print("{\"n\":1}\n")
	w := b.watch(Options{Cols: 80, Rows: 24})
	b.print("{\"key\":%q}\n", secret)
	b.WriteStderr([]byte("\x1b[2J\x1b[H\x1b[6nwarning\n"))
	w.sees("{\"n\":1}\r\n")
	w.sees("{\"key\":\"[REDACTED]\"}\r\nwarning\r\n")
	b.handOver()
	b.Close()
	b.wantLog("{\"n\":1}\n{\"key\":\"[REDACTED]\"}\nwarning\n")

	b = newBench(t)
	b.print("\x1b[1mplain lines\x1b[m\r\n")
	if n := emulators.Load() - before; n != 0 {
		t.Fatalf("%d emulators were built", n)
	}
	if b.watch(Options{}); emulators.Load() == before {
		t.Error("attaching to a PTY built no emulator")
	}
}

func TestACrashIsMarkedAndHidesWhatIsLeftOfASecret(t *testing.T) {
	b := newBench(t, func(p *Process) { p.Crashed = true })
	b.print("%s next\n", secret[10:])
	if log := b.log(); !strings.HasPrefix(log, "[harness] the controller restarted after a crash") || !strings.HasSuffix(log, "\n[REDACTED] next\n") {
		t.Error(log)
	}
}

func TestScreenHasNoEscapeButColour(t *testing.T) {
	b := newBench(t)
	b.print("\x1b[H\x1b]8;;http://x\a\x1b]52;c;eA==\a\x1b[31mred\x1b[m\u009b2J\r\n%s", secret)
	if lines, ok := b.Screen(); !ok || lines[0] != "\x1b[31mred\x1b[m2J" || lines[1] != output.Redacted {
		t.Errorf("%q", lines)
	}
}

func TestAPaintedTerminalGoesOnLikeTheOriginal(t *testing.T) {
	piece := rapid.SampledFrom([]string{
		"abc", "0123456789", "日本", "e\u0301", "\r\n", "\n", "\b", "\t", "\x1b[31m", "\x1b[44m", "\x1b[m", "\x1b[H", "\x1b[3;9H", "\x1b[2A", "\x1b[K",
		"\x1b[J", "\x1b[1J", "\x1b[2J", "\x1b[2;4r", "\x1b[r", "\x1bM", "\x1b[L", "\x1b[M", "\x1b[2P", "\x1b[@", "\x1b[X", "x\x1b[3b", "\x1b[?1049h", "\x1b[?1049l",
		"\x1b[?25l", "\x1b[?1000;1006h", "\x1b=", "\x1b[>1u", "\x1b[<u", "\x1b[4 q", "\x1b(0", "\x1b(B",
	})
	sz := size{12, 5}
	rapid.Check(t, func(t *rapid.T) {
		original, viewer := newGlass(sz), newGlass(sz)
		original.write([]byte(strings.Join(rapid.SliceOfN(piece, 0, 20).Draw(t, "before"), "")))
		viewer.write(original.screen.paint(nil, sz, modes{}))
		after := []byte(strings.Join(rapid.SliceOfN(piece, 0, 5).Draw(t, "after"), ""))
		original.write(after)
		viewer.write(after)
		if got, want := picture(viewer.screen), picture(original.screen); got != want || viewer.screen.cursor() != original.screen.cursor() {
			t.Fatalf("got %q at %v\nwant %q at %v", got, viewer.screen.cursor(), want, original.screen.cursor())
		}
		if got, want := viewer.modes.Flipped, original.modes.Flipped; len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
			t.Fatalf("modes %v, want %v", got, want)
		}
	})
}

func FuzzScreen(f *testing.F) {
	f.Add("\x1b[?1049h\x1b[2;99r\x1b[?6h日本\x1b[999999999b\x1b[4h\u0301x\x1b[38;2m\x1b7\x1b[9@\x1bc\x1b8", uint8(3), uint8(2))
	f.Fuzz(func(t *testing.T, in string, cols, rows uint8) {
		g := newGlass(size{8, 4})
		lines := output.NewLogs(logr.Discard()).OpenLines(output.Config{}, output.LinesState{})
		j := newJournal(g.screen, lines)
		g.write([]byte(in))
		g.screen.resize(size{int(cols%20) + 1, int(rows%8) + 1}.bounded())
		g.write([]byte(in))
		g.screen.paint(nil, size{5, 3}, modes{})
		j.flush()
		for _, row := range g.screen.rows() {
			if text := rowText(row); text != string(output.Strip(nil, []byte(text))) {
				t.Fatalf("a row holds a control code: %q", text)
			}
		}
	})
}

func BenchmarkColouredLines(b *testing.B) {
	h := newBench(b)
	block := bytes.Repeat([]byte("\x1b[2m12:00:00\x1b[0m \x1b[32mINFO\x1b[0m \x1b[1mrequest\x1b[0m served path=/api/items status=200 took=12ms\r\n"), 42)
	b.SetBytes(int64(len(block)))
	for b.Loop() {
		h.Write(block)
	}
}

func TestOnlyAViewerThatStopsReadingIsDisconnected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, func(p *Process) { p.Master = nil })
		stalled, conn := net.Pipe()
		defer stalled.Close()
		go b.Serve(conn, Options{})
		slow, conn := net.Pipe()
		defer slow.Close()
		go b.Serve(conn, Options{})
		synctest.Wait()
		b.print("%s", strings.Repeat("a line\n", maxQueue))

		for range 10 {
			if _, err := io.ReadFull(slow, make([]byte, maxWrite)); err != nil {
				t.Fatalf("the slow viewer was disconnected: %v", err)
			}
			time.Sleep(stallTimeout / 3)
		}
		if _, err := stalled.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("the stalled viewer is still connected: %v", err)
		}
	})
}
