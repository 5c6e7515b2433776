package plan

import (
	"slices"
	"time"

	"harness/status"
)

// Step is a change to a harness from outside the planner. A Plan must follow it.
type Step func(Desired, Observed, World) Result

func step(change func(*planner)) Step {
	return func(d Desired, o Observed, w World) Result {
		p := newPlanner(d, o, w)
		change(p)
		return p.end()
	}
}

// startAfresh forgets how the last process of a resident or a one-shot fared.
func (p *planner) startAfresh() {
	p.state.Backoff = Backoff{}
	p.state.Terminal = ""
	p.state.Unpriced = nil
}

// Begin is `start` of a harness that is no job: it runs now, whatever became of it before.
func Begin() Step {
	return step(func(p *planner) {
		if len(p.state.Processes) == 0 || p.state.Processes[0].Stop != nil {
			p.startAfresh()
		}
		p.state.Requested = p.def.IsOneShot()
	})
}

// Restart stops what is running so that it starts afresh; a job's runs are cancelled.
func Restart() Step {
	return step(func(p *planner) {
		p.startAfresh()
		p.state.StartHold.RetryAt = 0
		p.state.Requested = p.def.IsOneShot() && !p.def.IsJob()
		p.terminateAll(status.ReasonRestarted)
	})
}

// Cancel is `stop`: it ends what is running and cancels what is queued.
func Cancel() Step {
	return step(func(p *planner) {
		p.state.Requested = false
		p.cancelQueue(status.ReasonStopped)
		p.terminateAll(status.ReasonStopped)
	})
}

// Resume ends a wait for a usage limit, for a retry, for another try at starting, and for a cost to be known.
func Resume() Step {
	return step(func(p *planner) {
		p.state.Quota.Until = time.Time{}
		p.state.Backoff.RetryAt = 0
		p.state.StartHold.RetryAt = 0
		p.state.Unpriced = nil
	})
}

// Retry queues finished runs again by hand, and returns the new records. They may be another
// job's runs. What does not fit under max_queue is recorded as skipped, and can be retried later.
func Retry(d Desired, o Observed, w World, runs []status.Record) (Result, []status.Record) {
	p := newPlanner(d, o, w)
	records := make([]status.Record, len(runs))
	for i, old := range runs {
		if len(p.state.Queue) >= p.def.MaxQueue {
			records[i] = *p.skip(status.Record{Trigger: status.ByManual}, status.ReasonQueueFull)
			continue
		}
		old.Retried = true
		p.rewrite(&old)
		records[i] = *p.enqueueNew(p.repeatOf(&old, status.ReasonRestarted))
	}
	return p.end(), records
}

// Reply queues a run that goes on with an earlier one's conversation, in its tree. The firing holds its event.
func Reply(d Desired, o Observed, w World, earlier, firing status.Record) (Result, *status.Record) {
	p := newPlanner(d, o, w)
	firing.ReplyTo = earlier.RunID
	firing.Resumes = earlier.Session
	firing.Group = earlier.Group
	firing.Approved = true
	firing.Worktree = earlier.Worktree
	firing.SharesWorktree = earlier.Worktree != ""
	earlier.Retried = true
	p.rewrite(&earlier)
	r := p.enqueueNew(firing)
	return p.end(), r
}

// Dismiss notes that a finished run needs nothing more of a person.
func Dismiss(r status.Record) Step {
	r.Dismissed = true
	return step(func(p *planner) { p.rewrite(&r) })
}

// Forget is `rm`: it drops the history, but not the counters that keep ids
// unique nor the day's totals, which caps depend on.
func Forget() Step {
	return step(func(p *planner) {
		p.state.PersistedState = PersistedState{Spawns: p.state.Spawns, LastRunID: p.state.LastRunID, Today: p.state.Today}
		p.state.Finished = 0
	})
}

// DaemonStarted adjusts what an earlier daemon left. Its readings of the Awake clock are
// void, since the machine may have booted, and a resident that had given up gets another chance.
func DaemonStarted() Step {
	return step(func(p *planner) {
		s := &p.state
		for i := range s.Processes {
			p.rebaseClock(&s.Processes[i])
		}
		survivor := slices.ContainsFunc(s.Processes, func(proc Process) bool { return proc.Exit == nil })
		switch {
		case s.Requested && !survivor:
			s.LastExit = &status.Exit{At: p.world.Wall, Error: "interrupted: the daemon was lost"}
			p.makeTerminal(status.Failed)
		case p.def == nil || !p.def.IsOneShot():
			s.Terminal = ""
		}
		s.Backoff = Backoff{}
		s.StartHold.RetryAt = 0
		s.RestartReason = ""
		s.Restarts = 0
		s.ClosedAt = time.Time{}
	})
}

// rebaseClock dates a process by the wall clock. It matters for a runner whose processes outlive the daemon.
func (p *planner) rebaseClock(proc *Process) {
	proc.Began = p.world.Awake
	if proc.Run != nil {
		proc.Began -= p.world.Wall.Sub(proc.Run.StartedAt)
	}
	if proc.TimedFrom != 0 {
		proc.TimedFrom = proc.Began
	}
	if proc.Stop != nil {
		proc.Stop = &Stop{Reason: proc.Stop.Reason, Deadline: p.world.Awake + proc.Spec.StopGrace}
	}
}
