package reconcile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"harness/reconcile/plan"
	"harness/runtime/agent"
	"harness/runtime/keeper"
	"harness/runtime/launch"
	"harness/runtime/output"
	"harness/runtime/process"
	"harness/runtime/worktree"
	"harness/schema"
	"harness/schema/event"
	"harness/schema/template"
	"harness/spec"
	"harness/status"
)

// concurrentSpawns keeps the keeper busy without a thread for every start.
const concurrentSpawns = 4

var errWorktree = errors.New("worktree")

// start spawns a process off the loop, and posts how that went.
func (c *Controller) start(u *unit, def *spec.Harness, proc plan.Process, why status.Reason) {
	ctx, abort := context.WithCancel(c.background)
	c.lives[proc.Token] = &live{unit: u, abort: abort}
	if u.observed.Process(proc.Token).Stop != nil {
		abort() // a later step of the same turn has stopped it
	}
	c.workers.Go(func() {
		defer abort()
		identity, subject, err := c.spawn(ctx, def, proc)
		switch {
		case err == nil:
			c.log.Info("started", append(keys(&proc), "pid", identity.PID, "reason", why)...)
			c.post(func() { c.spawned(proc.Token, identity, subject) })
		case c.background.Err() != nil || errors.Is(err, keeper.ErrGone):
			// The next controller finds out from the keeper whether it began.
		case ctx.Err() != nil:
			c.postExit(proc.Token, plan.Exit{Exit: status.Exit{At: time.Now()}, Awake: keeper.Awake()})
		default:
			c.postExit(proc.Token, c.failedStart(def, proc, err))
		}
	})
}

func (c *Controller) spawn(ctx context.Context, def *spec.Harness, proc plan.Process) (keeper.Identity, *agent.Subject, error) {
	request, err := c.request(ctx, def, proc.Run)
	if err != nil {
		return keeper.Identity{}, nil, err
	}
	c.spawnSlots <- struct{}{}
	defer func() { <-c.spawnSlots }()
	if err := ctx.Err(); err != nil {
		return keeper.Identity{}, nil, err
	}
	cmd, err := launch.Prepare(request)
	if err != nil {
		return keeper.Identity{}, nil, err
	}
	c.warnFenced(&proc, cmd.Fenced)
	out := c.outputOf(&proc)
	out.Secrets = output.SecretsOf(cmd.Env)
	if cmd.Pipes && proc.Run != nil {
		out.Stream = c.opts.Dir.Run(proc.Harness, proc.Run.RunID, status.StreamFile)
	}
	var subject *agent.Subject
	if proc.Terms.Observed {
		subject = new(agent.Locate(def.Harness, cmd.Dir, cmd.Env, out.Stream, request.Now))
		c.observer.Watch(proc.Token, *subject)
	}
	identity, err := c.procs.Start(process.Spec{
		Token: proc.Token, Path: cmd.Path, Argv: cmd.Argv, Env: cmd.Env, Dir: cmd.Dir, Stdin: cmd.Stdin, Pipes: cmd.Pipes,
		Output: out, Grace: proc.Terms.StopGrace, Note: note{Process: proc, Subject: subject}.encode(),
	})
	if err != nil {
		if subject != nil {
			c.observer.Finish(proc.Token)
		}
		return identity, nil, launch.Explain(proc.Harness, err)
	}
	return identity, subject, nil
}

func (c *Controller) outputOf(proc *plan.Process) output.Config {
	out := output.Config{Log: c.opts.Dir.Log(proc.Harness)}
	if proc.Run != nil {
		out.RunLog = c.opts.Dir.Run(proc.Harness, proc.Run.RunID, status.LogFile)
	}
	return out
}

// request gathers what a launch needs, and makes the directory that it runs in.
func (c *Controller) request(ctx context.Context, def *spec.Harness, run *status.Record) (launch.Request, error) {
	dir := c.opts.Dir
	r := launch.Request{
		Harness: def.Harness, PackageDir: def.PackageDir, PromptFile: dir.Prompt(def.Name),
		Environ: c.opts.Environ, Now: time.Now(), ReadFile: def.ReadFile,
	}
	if def.Workdir == dir.Workdir(def.Name) {
		if err := os.MkdirAll(def.Workdir, 0o700); err != nil {
			return r, err
		}
	}
	if run == nil {
		return r, nil
	}
	r.Now, r.PromptFile = run.StartedAt.Local(), dir.Run(def.Name, run.RunID, status.PromptFile)
	r.Run = &launch.Run{ID: run.RunID, Trigger: string(run.Trigger), Source: run.Source, Window: run.Window}
	if run.EventID != "" {
		r.EventFile = dir.Run(def.Name, run.RunID, status.EventFile)
		if err := c.awaitEventFile(ctx, run); err != nil {
			return r, err
		}
	}
	if r.EventFile != "" && (launch.NeedsEvent(def.Harness) || def.WorktreeAt == schema.AtEvent) {
		data, err := os.ReadFile(r.EventFile)
		if err == nil {
			r.Event, err = event.Read(data)
		}
		if err != nil {
			return r, fmt.Errorf("harness %q: reading the event of run %d: %w", def.Name, run.RunID, err)
		}
	}
	if run.Worktree == "" {
		return r, nil
	}
	var err error
	if r.Workdir, err = c.enterWorktree(ctx, r, run); err != nil {
		return r, fmt.Errorf("harness %q: %w: %w", def.Name, errWorktree, err)
	}
	return r, nil
}

// enterWorktree makes the run's worktree, unless it inherits one, and returns the directory to run in.
func (c *Controller) enterWorktree(ctx context.Context, r launch.Request, run *status.Record) (string, error) {
	env, err := launch.Environment(r)
	if err != nil {
		return "", err
	}
	git, h := worktree.Git{Env: env}, r.Harness
	if run.Worktree == c.opts.Dir.Worktree(h.Name, run.RunID) {
		var sha string
		if h.WorktreeAt == schema.AtEvent {
			if r.Event != nil {
				sha, _ = r.Event.Value("event.sha")
			}
			if sha == "" {
				return "", &template.UnresolvedError{Path: "event.sha"}
			}
		}
		if err := git.Create(ctx, h.Workdir, run.Worktree, sha); err != nil {
			return "", err
		}
	}
	return git.Enter(ctx, h.Workdir, run.Worktree), nil
}

func (c *Controller) warnFenced(proc *plan.Process, fenced []template.Fenced) {
	if len(fenced) == 0 {
		return
	}
	fields := append(keys(proc), "level", "warn")
	for _, f := range fenced {
		fields = append(fields, f.Path, fmt.Sprintf("%d bytes", f.Bytes))
	}
	c.log.Info("untrusted text is inlined in a prompt", fields...)
	c.opts.Metrics.UntrustedRender(proc.Harness)
}

// failedStart tells of a start that failed, and turns it into an exit.
func (c *Controller) failedStart(def *spec.Harness, proc plan.Process, err error) plan.Exit {
	exit := plan.Exit{Exit: status.Exit{At: time.Now(), Error: Masker(c.Snapshot().Secrets, def).String(err.Error())}, Awake: keeper.Awake(), Reason: status.ReasonSpawnFailed}
	c.log.Error(errors.New(exit.Error), "cannot start", keys(&proc)...)
	c.opts.Logs.Note(c.outputOf(&proc), "cannot start: "+exit.Error)
	unresolved, isUnresolved := errors.AsType[*template.UnresolvedError](err)
	switch {
	case isUnresolved:
		c.opts.Metrics.RenderFailed(proc.Harness, "unresolved")
		if exit.Reason, exit.MissingPath = status.ReasonUnresolved, unresolved.Path; proc.Run != nil {
			exit.Error = ""
		}
	case errors.Is(err, schema.ErrGrammar):
		c.opts.Metrics.RenderFailed(proc.Harness, "grammar")
	case errors.Is(err, errWorktree):
		exit.Reason = status.ReasonWorktree
	}
	return exit
}

// Masker hides the secrets, and whatever the logs of these harnesses would. A nil one is passed over.
func Masker(secrets []string, defs ...*spec.Harness) *output.Masker {
	env := os.Environ()
	for _, def := range defs {
		if def == nil {
			continue
		}
		for name, value := range def.Env {
			env = append(env, name+"="+value)
		}
		// An env file that cannot be read has given no secret to hide.
		own, _ := launch.Environment(launch.Request{Harness: def.Harness, ReadFile: def.ReadFile})
		env = append(env, own...)
	}
	return output.NewMasker(slices.Concat(secrets, output.SecretsOf(env)))
}
