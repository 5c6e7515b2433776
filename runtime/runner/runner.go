// Package runner is the contract between the controller, which decides what should run,
// and whatever runs it. Package local implements it with processes on this machine.
package runner

import (
	"context"
	"errors"
	"time"

	"harness/runtime/agent"
	"harness/schema"
	"harness/schema/result"
	"harness/schema/template"
)

// Runner starts, stops and observes processes, which outlive the controller.
//
// A process is named by a token that the controller has committed before it calls Start.
// Only Recover, Start, Probe, Note, Worktrees, RemoveWorktree, PruneChanges and HasOnlyCopy may block.
// All are safe for concurrent use, and do nothing for a token that the runner does not know.
type Runner interface {
	// Handle says where a process that is started now can be found again.
	// The controller commits it with the token, and gives both back to Recover.
	Handle() Handle

	// Recover is the first call of a new controller, with the processes that its store knows of.
	// It accounts for each of those, and for any other that has not been released.
	Recover(expected map[string]Handle, observer Observer) ([]Recovered, error)

	// Start prepares and starts a process. If ctx ends first, there is no process.
	// An error is the machine's or the config's fault, unless it wraps one of this package's errors.
	Start(ctx context.Context, r Request) (Started, error)
	// Stop asks a process and its descendants to end, and Kill ends them. The exit follows.
	Stop(token string, how StopPolicy)
	Kill(token string)
	// Checkpoint replaces Request.Checkpoint. It takes effect before any later call.
	Checkpoint(token string, data []byte)
	// Release says that an exit is on record. Until then, each new controller is told of it.
	Release(token string)
	// LastOutput says when a process last wrote, on the Awake clock, or 0 if it has not.
	LastOutput(token string) time.Duration

	// Note adds a line of the daemon's own to a harness's log, and to a run's unless runID is 0.
	Note(harness string, runID int64, text string)
	// Probe runs a health check.
	Probe(ctx context.Context, d Definition) error

	// WorktreeFor names the worktree that a run gets if it needs one of its own. It does no I/O.
	WorktreeFor(harness string, runID int64) string
	// Worktrees names every worktree that the runner has made.
	Worktrees() []string
	// RemoveWorktree removes one, unless a record needs it. It is kept too if a process works in it,
	// or if it holds work that is neither elsewhere nor in the changes of its users.
	RemoveWorktree(ctx context.Context, worktree string, users WorktreeUsers) (freedBytes int64, kept bool, err error)

	// CollectLost begins to keep the changes of a run whose process is Lost. Until that is done, nothing touches the tree.
	CollectLost(run RunRef, worktree string)
	// HasOnlyCopy reports whether a run's changes hold work that exists nowhere else.
	HasOnlyCopy(ctx context.Context, run RunRef) bool
	// PruneChanges removes a run's changes, but for their summary, unless they are the only copy.
	PruneChanges(ctx context.Context, run RunRef) (kept bool)
}

// RunRef names a run.
type RunRef struct {
	Harness string
	ID      int64
}

// WorktreeUsers returns the finished runs that have worked in a tree, and whether any record still needs the tree.
type WorktreeUsers func() (runs []RunRef, needed bool)

// StopPolicy is a harness's stop_signal and stop_target. The zero policy stands for their defaults.
type StopPolicy struct {
	Signal schema.Signal     `json:"signal,omitempty"`
	Target schema.StopTarget `json:"target,omitempty"`
}

// StopPolicyOf returns the policy that a harness declares.
func StopPolicyOf(h *schema.Harness) StopPolicy {
	return StopPolicy{Signal: h.StopSignal, Target: h.StopTarget}
}

// Handle means something only to the runner that gave it.
type Handle string

// Observer takes what a runner sees. Its methods must not block. They may be called before Start returns.
type Observer interface {
	// TimeoutStarted says that work has begun that counts towards the run's timeout, ahead of its process.
	TimeoutStarted(token string)
	// Used gives an agent's totals so far. The final totals come before Exited.
	Used(token string, totals agent.Totals)
	// Exited comes once, when the process's output is in its logs, and a run's answer and changes in its files.
	Exited(token string, exit Exit)
}

// Definition is a harness as it is in force.
type Definition struct {
	*schema.Harness
	PackageDir string
	// ReadFile reads a prompt, template or env file that the harness names.
	ReadFile func(path string) ([]byte, error)
}

// Request is a process to start.
type Request struct {
	Token string
	Definition
	// Run is nil for a process that has no record.
	Run *Run
	// Checkpoint is JSON that Recover gives back, so that a process is known even if the store is lost.
	Checkpoint []byte
}

// Run is what a runner needs of a run's record.
type Run struct {
	ID              int64
	Trigger, Source string
	StartedAt       time.Time
	// Window is the schedule window that the run stands for, or zero.
	Window   time.Time
	HasEvent bool
	// Worktree is the one to work in, or "". Start makes it, unless it is shared with an earlier run.
	Worktree       string
	SharesWorktree bool
	// EarlierInWorktree lists the runs that have worked in a shared tree, newest first.
	// If the tree has gone, Start makes it again from their changes.
	EarlierInWorktree []RunRef
	// Resume is the agent's session to go on with, or "".
	Resume string
	// IsReply says that the prompt is the reply in its event. It then fails if Resume cannot be had;
	// any other run would begin a new conversation.
	IsReply bool
}

// Started describes a process that has started.
type Started struct {
	// PID is for people to read. It is 0 if the process is on another machine.
	PID int
	// Fenced lists the untrusted fields that went into the prompt.
	Fenced []template.Fenced
}

// Exit is how a process ended.
type Exit struct {
	// Code is nil if Signal ended it.
	Code   *int
	Signal string
	At     time.Time
	Awake  time.Duration
	// Exceeded is the key of the limit for which it was killed, max_memory or max_processes, or "".
	Exceeded string
	// Leftovers counts the descendants that a resident left behind, and that have been stopped.
	Leftovers int
	// Findings is empty for a process that has no record.
	Findings Findings
}

// Findings is what a runner has learned of how a run went. It holds none of the run's words, which are in its files.
type Findings struct {
	// PreRunFailure and CheckFailure say how that step failed, as in "exited with code 2", or are "".
	PreRunFailure, CheckFailure string
	// StartFailure says why the process could not start after pre_run, or is "".
	StartFailure string
	// BadResult says what is wrong with the result file, or is "".
	BadResult string
	Verdict   result.Verdict

	// These are as in agent.Ending.
	AgentFailed, OverBudget, NoWork bool
	DeniedTools                     []string
	Session                         string
}

// Fate is what has become of a process since the last controller.
type Fate int

// The fates of a process.
const (
	// Held is a process that runs, or whose exit has not been released. The Observer hears of it.
	Held Fate = iota
	// NeverStarted is a process that the runner was never asked to start.
	NeverStarted
	// Lost is a process that may have started, and of which nothing can be learned.
	Lost
)

// Recovered is the runner's account of one process. Started and Checkpoint are set if it is Held.
type Recovered struct {
	Token string
	Fate  Fate
	Started
	Checkpoint []byte
}

// The failures of Start that are not the machine's or the config's. A template that
// lacks a value gives a *template.UnresolvedError, which is the event's fault too.
var (
	// ErrEvent marks a failure that another event might not meet.
	ErrEvent = errors.New("the event is at fault")
	// ErrEventLost marks an event file that is missing or damaged.
	ErrEventLost = errors.New("its event is lost")
	// ErrUnknown says that the process may or may not have started. The next Recover tells.
	ErrUnknown = errors.New("the runner has gone")
)

// ErrWorktree marks a failure to make a worktree, whoever is at fault.
var ErrWorktree = errors.New("worktree")

// Mark returns err, with the same text, so that errors.Is also finds kind in it.
func Mark(err, kind error) error { return marked{error: err, kind: kind} }

type marked struct {
	error
	kind error
}

func (m marked) Unwrap() []error { return []error{m.error, m.kind} }
