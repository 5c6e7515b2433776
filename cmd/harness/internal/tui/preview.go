package tui

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"harness/cmd/harness/internal/api"
	"harness/runtime/agent"
	"harness/runtime/output"
	"harness/status"
)

const (
	// logLines is how far back the log pane scrolls; `harness logs` has the rest.
	logLines = 2000
	// A process may switch to full-screen output without logging a line. So after its last output it is
	// polled at growing intervals, up to slowestPoll.
	slowestPoll = 4 * time.Second
)

// target says whose output to show.
type target struct {
	client *api.Client
	name   string
	run    int64
	agent  bool
	// pid changes with the process. While there is one, its screen stands in for the log if it has a screen.
	pid   int
	lines int
}

// preview is a target's output, safe to show.
type preview struct {
	target
	text   []string
	screen bool
	err    error
}

func (m *model) target() target {
	h := m.fleet.selected()
	if h == nil || m.form != nil {
		return target{}
	}
	t := target{client: m.client, name: h.Name, agent: h.Kind.IsAgent(), pid: h.PID, lines: m.height}
	if h.Job {
		t.run = m.detail.latest(h)
		if m.browsingRuns() {
			t.run = m.detail.runs[m.detail.cursor()].RunID
		}
		// Only a change of pid matters here, so the run's place in InFlight serves as one.
		t.pid = slices.Index(h.InFlight, t.run) + 1
	}
	if m.pane.isOutput() {
		t.pid = 0
	}
	if m.pane == onLog {
		t.lines = logLines
	}
	return t
}

func (m *model) browsingRuns() bool {
	return len(m.detail.runs) > 0 && (m.pane == onRuns || slices.Contains(m.paneStack, onRuns))
}

// setPreview takes a new preview, except that a log holds still while it is scrolled back.
func (m *model) setPreview(p preview) {
	if m.pane != onLog || m.back == 0 || p.target != m.preview.target {
		m.preview = p
	}
}

// previews reads the output of one target at a time, whenever that grows.
type previews struct {
	wanted  atomic.Pointer[target]
	changed chan struct{}
	out     chan preview
}

func newPreviews() *previews {
	p := &previews{changed: make(chan struct{}, 1), out: make(chan preview)}
	p.wanted.Store(&target{})
	return p
}

func (p *previews) show(t target) {
	if *p.wanted.Swap(&t) != t {
		signal(p.changed)
	}
}

func (p *previews) next() tea.Msg { return <-p.out }

func (p *previews) run(ctx context.Context, dir status.Dir) {
	files := newFileWatch()
	defer files.close()
	for ctx.Err() == nil {
		p.follow(ctx, dir, files)
	}
}

// follow returns when the target changes or is to be read afresh.
func (p *previews) follow(ctx context.Context, dir status.Dir, files *fileWatch) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t := *p.wanted.Load()
	paths := t.paths(dir)
	var listening atomic.Bool
	var shown *preview
	for pause := redrawInterval; ; {
		watched := files.watch(paths)
		now := t.read(ctx, paths)
		if now.screen && listening.CompareAndSwap(false, true) {
			go func() {
				t.listen(ctx, files.wake)
				listening.Store(false)
				signal(files.wake)
			}()
		}
		if shown == nil || !slices.Equal(now.text, shown.text) {
			select {
			case p.out <- now:
				shown = &now
			case <-ctx.Done():
			}
		}
		var again <-chan time.Time
		pause *= 2
		if !watched || t.pid != 0 && pause <= slowestPoll {
			again = time.After(min(pause, slowestPoll))
			pause = min(pause, slowestPoll)
		}
		select {
		case <-ctx.Done():
			return
		case <-p.changed:
			return
		case <-again:
		case <-files.wake:
			select {
			case <-p.changed:
				return
			case <-time.After(redrawInterval):
				pause = redrawInterval
			}
		}
	}
}

func (t target) paths(dir status.Dir) []string {
	switch {
	case t.name == "":
		return nil
	case t.run == 0:
		return []string{dir.Log(t.name)}
	case t.agent:
		return []string{dir.Run(t.name, t.run, status.StreamFile), dir.Run(t.name, t.run, status.LogFile)}
	}
	return []string{dir.Run(t.name, t.run, status.LogFile)}
}

func (t target) read(ctx context.Context, paths []string) preview {
	p := preview{target: t}
	if t.pid != 0 && t.client != nil {
		if lines, err := t.client.Screen(ctx, t.name, t.run); err == nil {
			for len(lines) > 0 && strings.TrimSpace(ansi.Strip(lines[len(lines)-1])) == "" {
				lines = lines[:len(lines)-1]
			}
			p.text, p.screen = lines, true
			return p
		}
	}
	for _, path := range paths {
		read := output.LastLines
		if t.agent {
			read = agentLines
		}
		lines, err := read(path, t.lines)
		p.text, p.err = append(p.text, lines...), cmp.Or(p.err, err)
	}
	return p
}

// agentLines is LastLines for a file that may hold an agent's stream, which it puts as a person would read it.
func agentLines(path string, n int) (lines []string, err error) {
	// Most lines of a stream print nothing, and some are huge.
	events, budget := 4*n, int64(8<<20)
	r, err := output.TailWhile(path, time.Time{}, func(size int64) bool {
		events, budget = events-1, budget-size
		return events >= 0 && budget >= 0
	})
	if err != nil {
		return nil, err
	}
	defer r.Close()
	cutter := &output.LineCutter{Max: output.LineCap, Line: func(line []byte, _ int64) error {
		said := []string{string(line)}
		if bytes.HasPrefix(line, []byte("{")) {
			said = agent.Describe(line)
		}
		for _, paragraph := range said {
			for s := range strings.SplitSeq(paragraph, "\n") {
				lines = append(lines, output.Printable(s[:min(len(s), 4<<10)]))
			}
		}
		return nil
	}}
	_, err = io.Copy(cutter, r)
	err = errors.Join(err, cutter.Flush())
	return lines[max(len(lines)-n, 0):], err
}

// listen attaches read-only, to learn when the screen changes.
func (t target) listen(ctx context.Context, wake chan<- struct{}) {
	conn, err := t.client.Attach(ctx, t.name, api.AttachOptions{Run: t.run, ReadOnly: true})
	if err != nil {
		time.Sleep(redialPause)
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for buf := make([]byte, 64<<10); err == nil; time.Sleep(redrawInterval) {
		_, err = conn.Read(buf)
		signal(wake)
	}
}
