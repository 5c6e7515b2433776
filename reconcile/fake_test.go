package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"harness/runtime/runner"
	"harness/schema/event"
	"harness/status"
)

// fakeRunner starts no process. Its processes run until the test ends them, or they are stopped.
type fakeRunner struct {
	dir   status.Dir
	awake func() time.Duration

	mu sync.Mutex
	// handle changes when the fake loses its processes.
	handle    runner.Handle
	observer  runner.Observer
	processes map[string]*fakeProcess
	// startErr fails each start, and gate, unless nil, holds each up until it is closed.
	startErr error
	gate     chan struct{}
	// ran holds the content of each event that a process was started with, or the harness's name.
	ran []string
	// compared is how many of those the test has seen.
	compared int
}

type fakeProcess struct {
	request runner.Request
	order   int
	exit    *runner.Exit
}

func (f *fakeRunner) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakeRunner) Handle() runner.Handle { return f.handle }

func (f *fakeRunner) Recover(expected map[string]runner.Handle, o runner.Observer) (all []runner.Recovered, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.observer = o
	for token, p := range f.processes {
		all = append(all, runner.Recovered{Token: token, Fate: runner.Held, Checkpoint: p.request.Checkpoint})
		if p.exit != nil {
			o.Exited(token, *p.exit)
		}
	}
	for token, handle := range expected {
		switch {
		case f.processes[token] != nil:
		case handle == f.handle:
			all = append(all, runner.Recovered{Token: token, Fate: runner.NeverStarted})
		default:
			all = append(all, runner.Recovered{Token: token, Fate: runner.Lost})
		}
	}
	return all, nil
}

func (f *fakeRunner) Start(ctx context.Context, r runner.Request) (runner.Started, error) {
	f.mu.Lock()
	gate := f.gate
	f.mu.Unlock()
	if gate != nil {
		select {
		case <-gate:
		case <-ctx.Done():
			return runner.Started{}, ctx.Err()
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.startErr != nil {
		return runner.Started{}, f.startErr
	}
	content, err := f.contentOf(r)
	if err != nil {
		return runner.Started{}, runner.Mark(err, runner.ErrEventLost)
	}
	f.ran = append(f.ran, content)
	f.processes[r.Token] = &fakeProcess{request: r, order: len(f.ran)}
	if r.Run != nil {
		os.MkdirAll(f.dir.Job(r.Name), 0o700)
		os.WriteFile(f.dir.RunLog(r.Name, r.Run.ID), []byte("output of "+content), 0o600)
	}
	return runner.Started{}, nil
}

func (f *fakeRunner) contentOf(r runner.Request) (string, error) {
	if r.Run == nil || !r.Run.HasEvent {
		return r.Name, nil
	}
	data, readErr := os.ReadFile(f.dir.RunEvent(r.Name, r.Run.ID))
	e, err := event.Read(data)
	switch {
	case err != nil:
		return "", errors.Join(readErr, err)
	case e.Run != nil:
		input, err := os.ReadFile(e.Run.Output)
		return string(input), err
	}
	return e.Channel.Content, nil
}

// running returns the tokens of the processes that have not exited, oldest first.
func (f *fakeRunner) running() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	tokens := slices.SortedFunc(maps.Keys(f.processes), func(a, b string) int { return f.processes[a].order - f.processes[b].order })
	return slices.DeleteFunc(tokens, func(token string) bool { return f.processes[token].exit != nil })
}

func (f *fakeRunner) exit(token string, code int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if p := f.processes[token]; p != nil && p.exit == nil {
		p.exit = &runner.Exit{Code: &code, At: time.Now(), Awake: f.awake()}
		f.observer.Exited(token, *p.exit)
	}
}

// loseProcesses is what a killed keeper does to the local runner.
func (f *fakeRunner) loseProcesses() {
	f.set(func() {
		f.handle = runner.Handle(fmt.Sprint(f.handle, "+"))
		clear(f.processes)
	})
}

func (f *fakeRunner) Stop(token string, _ runner.StopPolicy) { f.exit(token, 143) }
func (f *fakeRunner) Kill(token string)                      { f.exit(token, 137) }

func (f *fakeRunner) Checkpoint(token string, data []byte) {
	f.set(func() {
		if p := f.processes[token]; p != nil {
			p.request.Checkpoint = data
		}
	})
}

func (f *fakeRunner) Release(token string) { f.set(func() { delete(f.processes, token) }) }

func (f *fakeRunner) LastOutput(string) time.Duration                { return 0 }
func (f *fakeRunner) Note(string, int64, string)                     {}
func (f *fakeRunner) Probe(context.Context, runner.Definition) error { return nil }
func (f *fakeRunner) WorktreeFor(string, int64) string               { return "" }
func (f *fakeRunner) Worktrees() []string                            { return nil }

func (f *fakeRunner) RemoveWorktree(context.Context, string, runner.WorktreeUsers) (int64, bool, error) {
	return 0, false, nil
}

func (f *fakeRunner) CollectLost(runner.RunRef, string)                {}
func (f *fakeRunner) HasOnlyCopy(context.Context, runner.RunRef) bool  { return false }
func (f *fakeRunner) PruneChanges(context.Context, runner.RunRef) bool { return false }
