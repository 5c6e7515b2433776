package plan

import (
	"slices"
	"time"

	"harness/status"
)

// Step is a change to a harness from outside the planner. A Plan must follow it.
type Step func(Desired, Observed, World) Result

func step(change func(*pass)) Step {
	return func(d Desired, o Observed, w World) Result {
		p := begin(d, o, w)
		change(p)
		return p.end()
	}
}

// Begin is `start` of a harness that is no job: it runs now, whatever became of it before.
func Begin() Step {
	return step(func(p *pass) {
		if len(p.Processes) == 0 || p.Processes[0].Stop != nil {
			p.Backoff, p.Settled, p.Unpriced = Backoff{}, "", nil
		}
		p.Requested = p.Def.IsOneShot()
	})
}

// Restart stops what is running so that it starts afresh; a job's runs are cancelled.
func Restart() Step {
	return step(func(p *pass) {
		p.Backoff, p.Settled, p.Unpriced = Backoff{}, "", nil
		p.Requested = p.Def.IsOneShot() && !p.Def.IsJob()
		for i := range p.Processes {
			p.terminate(&p.Processes[i], status.ReasonRestarted)
		}
	})
}

// Cancel is `stop`: it ends what is running and cancels what is queued.
func Cancel() Step {
	return step(func(p *pass) {
		p.Requested = false
		p.cancelQueue(status.ReasonStopped)
		for i := range p.Processes {
			p.terminate(&p.Processes[i], status.ReasonStopped)
		}
	})
}

// Resume ends a wait for a usage limit, for a retry, and for a cost to be known.
func Resume() Step {
	return step(func(p *pass) {
		p.Quota.Until, p.Unpriced, p.Backoff.RetryAt = time.Time{}, nil, 0
	})
}

// Retry queues finished runs again by hand, and returns the new records. What
// does not fit under max_queue is recorded as skipped.
func Retry(d Desired, o Observed, w World, runs []status.Record) (Result, []status.Record) {
	p := begin(d, o, w)
	records := make([]status.Record, len(runs))
	for i := range runs {
		if len(p.Queue) < p.Def.MaxQueue {
			records[i] = *p.repeat(&runs[i], 0, status.ReasonRestarted)
		} else {
			records[i] = *p.skip(status.Record{Trigger: status.ByManual}, status.ReasonQueueFull)
		}
	}
	return p.end(), records
}

// Forget is `rm`: it drops the history, but not the counters that keep ids
// unique nor the day's totals, which caps depend on.
func Forget() Step {
	return step(func(p *pass) {
		if p.Finished > 0 {
			p.do(Action{Op: Prune, Count: p.Finished})
		}
		p.Memo = Memo{Spawns: p.Spawns, LastRunID: p.LastRunID, Today: p.Today}
	})
}

// Reboot returns what a new keeper makes of a harness: every process is lost, every
// reading of the Awake clock is void, and a resident that had given up gets another chance.
func Reboot(d Desired, o Observed, w World) Observed {
	p := begin(d, o, w)
	p.Processes = slices.DeleteFunc(p.Processes, func(proc Process) bool { return proc.Run == nil })
	for i := range p.Processes {
		proc := &p.Processes[i]
		// Unlike the exit, the stop is stored, so that no later controller takes the run for one that never began.
		proc.Stop, proc.Exit = &Stop{Reason: status.ReasonLost}, &Exit{Exit: status.Exit{At: p.Wall}, Awake: p.Awake}
	}
	switch {
	case p.Requested:
		p.LastExit = &status.Exit{At: p.Wall, Error: "interrupted: the daemon was lost"}
		p.settle(status.Failed)
	case p.Def == nil || !p.Def.IsOneShot():
		p.Settled = ""
	}
	p.Backoff, p.Next, p.Restarts, p.ClosedAt = Backoff{}, "", 0, time.Time{}
	return p.Observed
}
