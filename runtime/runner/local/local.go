// Package local is the runner for this machine. The keeper holds its processes.
package local

import (
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"harness/runtime/agent"
	"harness/runtime/changes"
	"harness/runtime/keeper"
	"harness/runtime/output"
	"harness/runtime/process"
	"harness/runtime/runner"
	"harness/runtime/terminal"
	"harness/schema"
	"harness/schema/result"
)

// transcriptWait bounds the last reading of a transcript, which may be on a mount that does not answer.
const transcriptWait = 30 * time.Second

// Layout says where in the state directory a process's files are.
type Layout interface {
	changes.Layout

	Log(harness string) string
	Prompt(harness string) string
	Workdir(harness string) string
	RunLog(harness string, id int64) string
	RunStream(harness string, id int64) string
	RunEvent(harness string, id int64) string
	RunPrompt(harness string, id int64) string
	RunAnswer(harness string, id int64) string
	RunResult(harness string, id int64) string
	Results() string
	Worktree(harness string, id int64) string
	Worktrees() string
}

// Options is what a Runner works with.
type Options struct {
	Keeper *keeper.Client
	Layout Layout
	Logs   *output.Logs
	// Environ is the daemon's environment.
	Environ []string
	// StepRunner is the argv that calls steps.Run in this binary.
	StepRunner []string
	// Size returns the number of bytes below a directory.
	Size func(dir string) int64
	Log  logr.Logger
}

// Runner implements runner.Runner.
type Runner struct {
	Options

	observer    runner.Observer
	processes   *process.Manager
	transcripts *agent.Observer
	// recovered is closed once Recover has filled checkpoints.
	recovered  chan struct{}
	spawnSlots chan struct{}
	lookups    lookups
	worktrees  worktreeLocks

	mu          sync.Mutex
	checkpoints map[string]checkpoint
}

// checkpoint is what the keeper holds for each process. Controllers of later releases read it.
type checkpoint struct {
	// Process is the controller's own part.
	Process json.RawMessage `json:"process"`
	// Subject is nil unless the process's transcripts are read.
	Subject  *agent.Subject `json:"subject,omitempty"`
	Worktree string         `json:"worktree,omitempty"`
	// Run is nil for a process that has no record, or that 0.1.0 started.
	Run *runInFlight `json:"run,omitempty"`
}

func (c checkpoint) encode() []byte {
	data, _ := json.Marshal(c) // Process is JSON by contract
	return data
}

// New returns a runner. Recover must be called before anything else.
func New(o Options) *Runner {
	r := &Runner{
		Options: o, recovered: make(chan struct{}), spawnSlots: make(chan struct{}, concurrentSpawns),
		checkpoints: map[string]checkpoint{},
		worktrees:   worktreeLocks{users: map[string]string{}, locked: map[string]chan struct{}{}},
	}
	r.transcripts = agent.NewObserver(o.Log, r.used)
	return r
}

// Handle names the keeper, since its processes do not outlive it.
func (r *Runner) Handle() runner.Handle { return runner.Handle(r.Keeper.Info().ID()) }

// Recover takes on the keeper's processes.
func (r *Runner) Recover(expected map[string]runner.Handle, observer runner.Observer) (all []runner.Recovered, err error) {
	r.observer = observer
	var held []process.Held
	if r.processes, held, err = process.Adopt(r.Keeper, r.Logs, r.exited, r.Log); err != nil {
		return nil, err
	}
	defer close(r.recovered)
	isHeld := map[string]bool{}
	for _, h := range held {
		var c checkpoint
		if err := json.Unmarshal(h.Checkpoint, &c); err != nil {
			return nil, fmt.Errorf("the checkpoint of process %d: %w", h.Identity.PID, err)
		}
		r.remember(h.Token, c)
		r.transcripts.Inspect(h.Token, h.Identity.PID)
		r.worktrees.use(h.Token, c.Worktree)
		isHeld[h.Token] = true
		started := runner.Started{PID: h.Identity.PID}
		all = append(all, runner.Recovered{Token: h.Token, Fate: runner.Held, Started: started, Checkpoint: c.Process})
	}
	r.removeStrayResults()
	for token, handle := range expected {
		switch {
		case isHeld[token]:
		case handle == r.Handle():
			all = append(all, runner.Recovered{Token: token, Fate: runner.NeverStarted})
		default:
			all = append(all, runner.Recovered{Token: token, Fate: runner.Lost})
		}
	}
	return all, nil
}

// remember notes a process, and begins to follow its transcripts.
func (r *Runner) remember(token string, c checkpoint) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checkpoints[token] = c
	if c.Subject != nil {
		r.transcripts.Watch(token, *c.Subject)
	}
}

func (r *Runner) forget(token string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.checkpoints, token)
	r.worktrees.release(token)
}

// amend changes a checkpoint, and gives it to the keeper if change returns true.
func (r *Runner) amend(token string, change func(*checkpoint) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c, ok := r.checkpoints[token]; ok && change(&c) {
		r.checkpoints[token] = c
		r.processes.SetCheckpoint(token, c.encode())
	}
}

// Checkpoint replaces the controller's part of a checkpoint.
func (r *Runner) Checkpoint(token string, data []byte) {
	r.amend(token, func(c *checkpoint) bool {
		c.Process = data
		return true
	})
}

// used passes totals on, and saves the claims that the next controller could not work out again.
func (r *Runner) used(token string, totals agent.Totals) {
	r.amend(token, func(c *checkpoint) bool {
		if c.Subject == nil || totals.Claims.Equal(c.Subject.Claims) {
			return false
		}
		subject := *c.Subject
		subject.Claims = totals.Claims
		c.Subject = &subject
		return true
	})
	r.observer.Used(token, totals)
}

// exited reports an exit, after all that the process's agent did, with what its run has left.
func (r *Runner) exited(e process.Exit) {
	exit := runner.Exit{Signal: e.Signal, At: e.At.Round(0), Awake: e.Awake, Exceeded: string(e.Exceeded), Leftovers: e.Leftovers}
	if e.Signal == "" {
		exit.Code = &e.Code
	}
	go func() {
		<-r.recovered
		r.mu.Lock()
		c := r.checkpoints[e.Token]
		r.mu.Unlock()
		var ending agent.Ending
		if c.Subject != nil {
			ending = r.finishTranscript(e.Token)
		}
		if c.Run != nil {
			r.collect(c, ending, &exit)
			if c.Worktree != "" {
				r.keepChanges(c.Run.Harness, c.Run.ID, c.Worktree)
			}
		}
		r.observer.Exited(e.Token, exit)
	}()
}

func (r *Runner) finishTranscript(token string) agent.Ending {
	final := make(chan agent.Totals, 1)
	go func() { final <- r.transcripts.Finish(token) }()
	select {
	case totals := <-final:
		r.used(token, totals)
		return totals.Ending
	case <-time.After(transcriptWait):
		r.Log.Info("a transcript could not be read to its end, so usage may be short", "level", "warn", "process", token)
		r.observer.Used(token, agent.Totals{Gap: result.GapTimeout})
		return agent.Ending{}
	}
}

// Stop signals a process's tree.
func (r *Runner) Stop(token string, how runner.StopPolicy) {
	r.processes.Terminate(token, keeperPolicy(how))
}

func keeperPolicy(how runner.StopPolicy) keeper.StopPolicy {
	return keeper.StopPolicy{Signal: string(how.Signal), MainOnly: how.Target == schema.StopMain}
}

// Kill sends SIGKILL to a process's tree.
func (r *Runner) Kill(token string) { r.processes.Kill(token) }

// Release lets the keeper forget a process that has exited.
func (r *Runner) Release(token string) {
	r.processes.Release(token)
	r.mu.Lock()
	run := r.checkpoints[token].Run
	r.mu.Unlock()
	if run != nil {
		go r.removeResult(run)
	}
	r.forget(token)
}

// LastOutput says when a process last wrote under this controller.
func (r *Runner) LastOutput(token string) time.Duration { return r.processes.LastOutput(token) }

// Note adds a line to the logs.
func (r *Runner) Note(harness string, runID int64, text string) {
	r.Logs.Note(r.logsOf(harness, runID), text)
}

func (r *Runner) logsOf(harness string, runID int64) output.Config {
	logs := output.Config{Log: r.Layout.Log(harness)}
	if runID != 0 {
		logs.RunLog = r.Layout.RunLog(harness, runID)
	}
	return logs
}

// Terminal returns what a viewer of a process attaches to.
func (r *Runner) Terminal(token string) (*terminal.Hub, bool) { return r.processes.Terminal(token) }

// TranscriptStats counts the transcripts that could not be used.
func (r *Runner) TranscriptStats() agent.Stats { return r.transcripts.Stats() }

// HandOver stops reading output, and leaves the processes to the next controller.
func (r *Runner) HandOver() error { return r.processes.HandOver() }
