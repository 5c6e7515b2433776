package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/runtime/agent"
	"harness/runtime/helper"
	"harness/runtime/keeper"
	"harness/runtime/launch"
	"harness/runtime/output"
	"harness/runtime/process"
	"harness/runtime/runner"
	"harness/runtime/steps"
	"harness/runtime/zone"
	"harness/schema"
	"harness/schema/event"
)

const (
	// concurrentSpawns keeps the keeper busy without a thread for every start.
	concurrentSpawns = 4
	// slotLease is how long one start may keep others waiting.
	slotLease = 250 * time.Millisecond
)

// Start reads the run's event, makes its worktree, renders its command and has the keeper spawn that.
func (r *Runner) Start(ctx context.Context, req runner.Request) (started runner.Started, err error) {
	spawn, err := r.launchRequest(req)
	if err == nil && req.Run != nil && req.Run.Worktree != "" {
		spawn.Workdir, err = r.enterWorktree(ctx, req, spawn)
	}
	if err == nil {
		started, err = r.spawn(ctx, req, spawn)
	}
	if err != nil && !errors.Is(err, runner.ErrUnknown) {
		r.abandon(req)
	}
	return started, launch.Named(req.Name, err)
}

// abandon undoes the preparations for a process that has not started.
func (r *Runner) abandon(req runner.Request) {
	r.forget(req.Token)
	if run := req.Run; run != nil && run.Worktree != "" && !run.SharesWorktree {
		// What this leaves, the next controller removes.
		noUsers := func() ([]runner.RunRef, bool) { return nil, false }
		go func() { _, _, _ = r.RemoveWorktree(context.Background(), run.Worktree, noUsers) }()
	}
}

// launchRequest gathers what a launch needs from the state directory.
func (r *Runner) launchRequest(req runner.Request) (launch.Request, error) {
	spawn := launch.Request{
		Harness: req.Harness, PackageDir: req.PackageDir, PromptFile: r.Layout.Prompt(req.Name),
		Environ: r.Environ, Now: time.Now().In(zone.Local()), ReadFile: req.ReadFile,
	}
	if req.Workdir == r.Layout.Workdir(req.Name) {
		if err := os.MkdirAll(req.Workdir, 0o700); err != nil {
			return spawn, err
		}
	}
	run := req.Run
	if run == nil {
		return spawn, nil
	}
	spawn.Now = run.StartedAt.In(zone.Local())
	spawn.PromptFile = r.Layout.RunPrompt(req.Name, run.ID)
	spawn.Run = &launch.Run{
		ID: run.ID, Trigger: run.Trigger, Source: run.Source, Window: run.Window,
		ResultFile: r.Layout.RunResult(req.Name, run.ID), Resume: run.Resume, IsReply: run.IsReply,
	}
	if err := checkWritable("log", r.Layout.RunLog(req.Name, run.ID)); err != nil {
		return spawn, err
	}
	if err := checkWritable("result", spawn.Run.ResultFile); err != nil || !run.HasEvent {
		return spawn, err
	}
	spawn.EventFile = r.Layout.RunEvent(req.Name, run.ID)
	var err error
	spawn.Event, err = readEvent(spawn.EventFile, run.IsReply || launch.NeedsEvent(req.Harness) || req.WorktreeAt == schema.AtEvent)
	return spawn, err
}

// checkWritable makes sure that a run can have one of its files. A log itself is not made yet,
// because after a loss of records it is the sign that the run has left the queue for good.
func checkWritable(what, path string) error {
	dir := filepath.Dir(path)
	err := unix.Access(dir, unix.W_OK|unix.X_OK)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return fmt.Errorf("its %s cannot be written in %s: %w", what, dir, err)
	}
	return nil
}

// readEvent makes sure that an event file exists, and decodes it only if asked to.
func readEvent(path string, decode bool) (*event.Envelope, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s was deleted; have its sender deliver it again", runner.ErrEventLost, path)
	}
	if err != nil || !decode {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return nil, err
	} else if err != nil {
		return nil, runner.Mark(err, runner.ErrEvent)
	}
	e, err := event.Read(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", runner.ErrEventLost, path, err)
	}
	return e, nil
}

// prepared is a command, and what must be known to follow it.
type prepared struct {
	command *launch.Command
	logs    output.Config
	subject *agent.Subject
}

func (r *Runner) prepare(spawn launch.Request) (p prepared, err error) {
	if p.command, err = launch.Prepare(spawn); err != nil {
		return p, err
	}
	helper.AwaitMounts(p.command.Dir, p.command.Path)
	name := spawn.Harness.Name
	p.logs = r.logsOf(name, 0)
	if run := spawn.Run; run != nil {
		p.logs = r.logsOf(name, run.ID)
		if p.command.Pipes {
			p.logs.Stream = r.Layout.RunStream(name, run.ID)
		}
	}
	p.logs.Secrets = output.SecretsOf(p.command.Env)
	if spawn.Harness.Observed() != "" {
		p.subject = new(agent.Locate(spawn.Harness, p.command.Dir, p.command.Env, p.logs.Stream, spawn.Now))
		p.subject.Resume(p.command.Resumes)
	}
	return p, nil
}

func (r *Runner) spawn(ctx context.Context, req runner.Request, spawn launch.Request) (started runner.Started, err error) {
	select {
	case r.spawnSlots <- struct{}{}:
	case <-ctx.Done():
		return started, ctx.Err()
	}
	freeSlot := sync.OnceFunc(func() { <-r.spawnSlots })
	defer freeSlot()
	defer time.AfterFunc(slotLease, freeSlot).Stop()

	p, err := lookUp(ctx, &r.lookups, req.Harness, func() (prepared, error) { return r.prepare(spawn) })
	if err == nil && p.command.Resumes != nil {
		err = r.fetchConversation(ctx, req, spawn, p.command)
	}
	if errors.Is(err, agent.ErrGone) {
		return started, runner.Mark(err, runner.ErrEvent)
	}
	if err != nil {
		return started, err
	}
	if err := ctx.Err(); err != nil {
		return started, err
	}
	c := checkpoint{Process: req.Checkpoint, Subject: p.subject}
	if req.Run != nil {
		c.Worktree = req.Run.Worktree
		c.Run = &runInFlight{Harness: req.Name, ID: req.Run.ID, HasSteps: req.HasSteps(), IsAgent: req.Kind.IsAgent()}
	}
	command := supervised(p.command.Command, req)
	if req.HasSteps() {
		plan := steps.Plan{PreRun: p.command.PreRun, SuccessCheck: p.command.SuccessCheck}
		if c.Run != nil {
			plan.Result = r.Layout.RunResult(c.Run.Harness, c.Run.ID)
			plan.Report = r.reportPath(c.Run)
		}
		command.Command = steps.Wrap(command.Command, plan, r.StepRunner)
	}
	r.remember(req.Token, c)
	identity, err := r.processes.Start(command, p.logs, c.encode())
	if err == nil {
		if p.command.Note != "" {
			r.Logs.Note(p.logs, p.command.Note)
		}
		r.transcripts.Inspect(req.Token, identity.PID)
		return runner.Started{PID: identity.PID, Fenced: p.command.Fenced}, nil
	}
	if p.subject != nil {
		go r.transcripts.Finish(req.Token)
	}
	switch {
	case errors.Is(err, keeper.ErrGone):
		return started, runner.Mark(err, runner.ErrUnknown)
	case errors.Is(err, syscall.E2BIG) && spawn.Event != nil && p.command.OversizedVariable() == "":
		return started, runner.Mark(p.command.Explain(req.Name, err), runner.ErrEvent)
	}
	return started, p.command.Explain(req.Name, err)
}

// fetchConversation may run the agent's CLI, so it counts towards the run's timeout.
func (r *Runner) fetchConversation(ctx context.Context, req runner.Request, spawn launch.Request, c *launch.Command) error {
	if req.Run.Worktree == "" {
		r.observer.TimeoutStarted(req.Token)
	}
	return c.FetchConversation(ctx, spawn, filepath.Dir(spawn.Run.ResultFile))
}

// supervised adds to a command how its process and that one's descendants are treated.
func supervised(c keeper.Command, req runner.Request) process.Command {
	c.Token = req.Token
	c.Stop = keeperPolicy(runner.StopPolicyOf(req.Harness))
	c.Grace = req.StopGrace
	c.Limits = keeper.Limits{Memory: req.MaxMemory, Processes: req.MaxProcesses}
	c.EndsTree = !req.IsOneShot()
	c.IgnoresHangUp = req.IsJob() && !c.Pipes && req.StopSignal != "SIGHUP"
	return process.Command{Command: c, Unattended: req.IsUnattended()}
}
