package plan

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"harness/status"
)

func TestMain(m *testing.M) {
	// Flags on the command line still win.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "300")
	_ = flag.Set("rapid.steps", "80")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// Every job here has the same schedule or none, so that its windows can be told apart by time alone.
var definitions = []string{
	"enabled = true",
	"enabled = false",
	"enabled = true\nargv = ['other']\nrestart_delay = '2s'",
	"enabled = true\nargv = ['held']\non_change = 'hold'\nmax_restarts = 2",
	"enabled = true\noperating_hours = 'TZ=UTC 09:00-09:30'",
	"schedule = '*/5 * * * *'",
	"schedule = '*/5 * * * *'\ncatch_up = true\non_overlap = 'replace'\ntimeout = '7m'",
	hooked + "schedule = '*/5 * * * *'\nmax_queue = 3\nkeep_runs = 2",
	hooked + "restart = 'on-failure'\nmax_parallel = 3",
	hooked + "operating_hours = 'TZ=UTC 09:10-12:00'",
	hooked + "group_by = ['number']\nmax_parallel = 2\non_overlap = 'replace'",
	hooked + "group_by = ['number']\nmax_parallel = 3\nstall_timeout = '3m'",
	agent + "max_runs_per_day = 3\nmax_parallel = 2",
	agent + "daily_cost_usd = 2\nmax_tokens = 500",
}

// auditor checks each action against the state that it was planned in.
type auditor struct {
	*sim

	seen int
	// live holds the processes that were started and not released, and spawned the runs that reached the keeper.
	live    map[string]Process
	spawned map[int64]string
	final   map[int64]status.Outcome
	windows map[time.Time]int64
}

func (a *auditor) audit() {
	for _, action := range a.done[a.seen:] {
		switch action.Op {
		case Start:
			a.checkStart(*action.Process)
		case Release:
			delete(a.live, action.Process.Token)
			if run := action.Process.Run; run != nil && action.Process.Exit.NeverSpawned {
				delete(a.spawned, run.RunID)
			}
		case Write:
			a.checkRecord(action.Record)
		default:
		}
	}
	a.seen = len(a.done)

	// No accepted firing is lost: each that is unfinished is in the queue or in flight.
	open := len(a.o.Queue) + runsOf(a.o)
	for _, r := range a.records {
		if !r.Outcome.Finished() {
			open--
		}
	}
	if open != 0 || int64(len(a.records)) != a.o.LastRunID {
		a.t.Fatalf("the queue and the records disagree: %+v, %+v", a.o, a.records)
	}
	if again := Plan(a.d, a.o, a.w); len(again.Actions) > 0 {
		a.t.Fatalf("planning again gives %+v", again.Actions)
	}
}

func runsOf(o Observed) (n int) {
	for _, proc := range o.Processes {
		if proc.Run != nil {
			n++
		}
	}
	return n
}

func (a *auditor) checkStart(proc Process) {
	def := a.d.Def
	for _, other := range a.live {
		if proc.Run == nil || (other.Run != nil && len(def.GroupBy) > 0 && other.Run.Group == proc.Run.Group) {
			a.t.Fatalf("%s starts beside %s", proc.Token, other.Token)
		}
	}
	if a.live[proc.Token] = proc; proc.Run == nil {
		return
	}
	if earlier, twice := a.spawned[proc.Run.RunID]; twice {
		a.t.Fatalf("run %d starts as %s, and did as %s", proc.Run.RunID, proc.Token, earlier)
	}
	a.spawned[proc.Run.RunID] = proc.Token
	today := a.o.Today
	if len(a.live) > def.MaxParallel || a.d.Paused || (def.MaxRunsPerDay > 0 && today.Runs > def.MaxRunsPerDay) ||
		(def.DailyCostUSD > 0 && today.CostUSD != nil && *today.CostUSD >= def.DailyCostUSD) {
		a.t.Fatalf("%s starts past a cap: %d in flight, %+v", proc.Token, len(a.live), today)
	}
}

func (a *auditor) checkRecord(r *status.Record) {
	if was, closed := a.final[r.RunID]; closed && (was != status.RunSkipped || r.Outcome != was) {
		a.t.Fatalf("run %d was %s and becomes %s", r.RunID, was, r.Outcome)
	}
	if r.Outcome.Finished() {
		a.final[r.RunID] = r.Outcome
	}
	if r.Window.IsZero() || r.RetryOf != 0 {
		return
	}
	if id, decided := a.windows[r.Window.UTC()]; decided && id != r.RunID {
		a.t.Fatalf("window %v is decided by runs %d and %d", r.Window, id, r.RunID)
	}
	a.windows[r.Window.UTC()] = r.RunID
}

func (a *auditor) moves() map[string]func(*rapid.T) {
	running := func(t *rapid.T) int {
		if len(a.o.Processes) == 0 {
			t.Skip("nothing is running")
		}
		return rapid.IntRange(0, len(a.o.Processes)-1).Draw(t, "process")
	}
	job := func(t *rapid.T) {
		if a.d.Def == nil || !a.d.Def.IsJob() {
			t.Skip("not a job")
		}
	}
	seconds := func(t *rapid.T, from, to int) time.Duration {
		return time.Duration(rapid.IntRange(from, to).Draw(t, "seconds")) * time.Second
	}
	firing := func(t *rapid.T) status.Record {
		return status.Record{Trigger: status.ByWebhook, EventID: fmt.Sprint(len(a.done)), Group: fmt.Sprint(rapid.IntRange(1, 3).Draw(t, "group"))}
	}
	return map[string]func(*rapid.T){
		"":       func(*rapid.T) { a.audit() },
		"edit":   func(t *rapid.T) { a.edit(rapid.SampledFrom(definitions).Draw(t, "definition")) },
		"remove": func(*rapid.T) { a.remove() },
		"exit":   func(t *rapid.T) { a.exitOf(running(t), rapid.IntRange(0, 1).Draw(t, "code")) },
		"pass":   func(t *rapid.T) { a.pass(seconds(t, 1, 400)) },
		"jump":   func(t *rapid.T) { a.jump(seconds(t, -1800, 90000)) },
		"fire":   func(t *rapid.T) { job(t); a.fire(firing(t)) },
		"burst":  func(t *rapid.T) { job(t); a.fire(firing(t)); a.fire(firing(t)); a.fire(firing(t)) },
		"pause":  func(t *rapid.T) { job(t); a.d.Paused = !a.d.Paused; a.plan() },
		"stop":   func(*rapid.T) { a.order(Cancel()) },
		"spend": func(t *rapid.T) {
			running(t)
			spent := a.o.Processes[0].Counted
			a.use(spent.Tokens+200, new(spent.CostUSD+0.7))
		},
		"quota": func(t *rapid.T) {
			i := running(t)
			a.o.Processes[i].Meter.Model = &Model{ErrorClass: "quota"}
			a.exitOf(i, 1)
		},
		"controller restart": func(*rapid.T) { a.reload(); a.plan() },
		"crash before a spawn": func(t *rapid.T) {
			job(t)
			result, _ := Admit(a.d, a.o, a.w, firing(t))
			a.take(result)
			a.planOnce()
			a.reload()
			a.plan()
		},
		"reboot": func(t *rapid.T) {
			clear(a.live)
			a.reboot(seconds(t, 0, 7200))
		},
	}
}

// converge lets every process that is told to end do so, and checks that the desired state follows.
func (a *auditor) converge() {
	a.d.Paused = false
	a.edit(hooked)
	for i := 0; len(a.o.Queue)+len(a.o.Processes) > 0; i++ {
		if a.audit(); i > 1000 {
			a.t.Fatalf("the queue does not drain: %+v", a.last.Verdict)
		}
		if len(a.o.Processes) > 0 {
			a.exit(0)
		} else {
			a.pass(maxQuotaDelay)
		}
	}
	a.audit()
	a.edit("enabled = true")
	a.audit()
	a.wantState(status.Running, status.ReasonRunning)
	a.remove()
	a.exit(143)
	a.audit()
	a.wantState(status.Stopped, status.ReasonRemoved)
}

func TestPropertyItConvergesRunsNothingTwiceAndLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := &auditor{
			sim:  newSim(t, monday, rapid.SampledFrom(definitions).Draw(t, "definition")),
			live: map[string]Process{}, spawned: map[int64]string{}, final: map[int64]status.Outcome{}, windows: map[time.Time]int64{},
		}
		t.Repeat(a.moves())
		a.converge()
	})
}
