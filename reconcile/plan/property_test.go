package plan

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"harness/status"
)

func TestMain(m *testing.M) {
	// Flags on the command line still win.
	_ = flag.Set("rapid.checks", "100")
	_ = flag.Set("rapid.steps", "80")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

const (
	// A job with the trigger run.h follows itself, at most maxRounds times.
	maxRounds = 3
	looped    = "triggers = ['webhook.w', 'run.h']\nmax_iterations = 3\n"
	checked   = "enabled = true\nhealth = { argv = ['check'], interval = '10s', failures = 2, grace = '30s' }\n"
)

// Every job here has the same schedule or none, so that its windows can be told apart by time alone.
var definitions = []string{
	"enabled = true",
	"enabled = false",
	"enabled = true\nargv = ['other']\nrestart_delay = '2s'",
	"enabled = true\nargv = ['held']\non_change = 'hold'\nmax_restarts = 2",
	"enabled = true\noperating_hours = 'TZ=UTC 09:00-09:30'",
	checked,
	checked + "restart = 'on-failure'\nmax_restarts = 1",
	"schedule = '*/5 * * * *'",
	"schedule = '*/5 * * * *'\ncatch_up = true\non_overlap = 'replace'\ntimeout = '7m'",
	hooked + "schedule = '*/5 * * * *'\nmax_queue = 3\nkeep_runs = 2",
	hooked + "restart = 'on-failure'\nmax_parallel = 3",
	hooked + "operating_hours = 'TZ=UTC 09:10-12:00'",
	hooked + "group_by = ['number']\nmax_parallel = 2\non_overlap = 'replace'",
	hooked + "group_by = ['number']\nmax_parallel = 3\nstall_timeout = '3m'",
	approving + "restart = 'on-failure'\nmax_parallel = 2",
	approving + "schedule = '*/5 * * * *'\non_overlap = 'replace'",
	looped,
	looped + "restart = 'on-failure'\nmax_restarts = 1\nmax_parallel = 2",
	agent + "max_runs_per_day = 3\nmax_parallel = 2",
	agent + "daily_cost_usd = 2\nmax_tokens = 500",
}

// auditor plays the rest of the controller, and checks each action against the state that it was planned in.
type auditor struct {
	*sim

	// live holds the processes that were started and not released, and started the runs that have had one.
	live    map[string]Process
	started map[int64]string
	final   map[int64]status.Outcome
	windows map[time.Time]int64
	// chained holds the runs that have fired their followers, and toFollow those that have yet to.
	chained  map[int64]bool
	toFollow []*status.Record
	events   int
	// forgotten counts the records that `rm` has deleted.
	forgotten int
}

func newAuditor(t *rapid.T) *auditor {
	a := &auditor{
		sim:  newSim(t, monday, "enabled = false"),
		live: map[string]Process{}, started: map[int64]string{}, final: map[int64]status.Outcome{},
		windows: map[time.Time]int64{}, chained: map[int64]bool{},
	}
	a.onAction = a.checkAction
	a.edit(rapid.SampledFrom(definitions).Draw(t, "definition"))
	return a
}

func (a *auditor) checkAction(action Action) {
	switch action.Op {
	case Start:
		a.checkStart(*action.Process)
	case Release:
		delete(a.live, action.Process.Token)
		if run := action.Process.Run; run != nil && action.Process.Exit.NotStarted != "" {
			delete(a.started, run.RunID)
		}
	case Probe:
		if proc := action.Process; proc.Started == nil || proc.Stop != nil {
			a.t.Fatalf("%s is probed although it is not running", proc.Token)
		}
	case Write, WriteRunning, Rewrite:
		a.checkRecord(action.Record)
	case Chain:
		r := action.Record
		if a.chained[r.RunID] || r.Retried || !r.Finished() {
			a.t.Fatalf("a chain fires twice, or for a run that is not over: %+v", r)
		}
		a.chained[r.RunID] = true
		a.toFollow = append(a.toFollow, r)
	default:
	}
}

func (a *auditor) checkStart(proc Process) {
	def := a.d.Def
	for _, other := range a.live {
		if proc.Run == nil || (other.Run != nil && len(def.GroupBy) > 0 && other.Run.Group == proc.Run.Group) {
			a.t.Fatalf("%s starts beside %s", proc.Token, other.Token)
		}
	}
	a.live[proc.Token] = proc
	if proc.Run == nil {
		return
	}
	if earlier, twice := a.started[proc.Run.RunID]; twice {
		a.t.Fatalf("run %d starts as %s, and did as %s", proc.Run.RunID, proc.Token, earlier)
	}
	a.started[proc.Run.RunID] = proc.Token
	if def.Approval != "" && !proc.Run.Approved {
		a.t.Fatalf("run %d starts with no approval", proc.Run.RunID)
	}
	today := a.o.Today
	tooMany := def.MaxRunsPerDay > 0 && today.Runs > def.MaxRunsPerDay
	tooDear := def.DailyCostUSD > 0 && today.CostUSD != nil && *today.CostUSD >= def.DailyCostUSD
	if len(a.live) > def.MaxParallel || a.d.Paused || tooMany || tooDear || proc.Run.Iteration > maxRounds {
		a.t.Fatalf("%s starts past a cap: %d in flight, %+v, %+v", proc.Token, len(a.live), today, proc.Run)
	}
}

func (a *auditor) checkRecord(r *status.Record) {
	if was, finished := a.final[r.RunID]; finished && r.Outcome != was {
		a.t.Fatalf("run %d was %s and becomes %s", r.RunID, was, r.Word())
	}
	if r.Finished() != (r.Outcome != "") {
		a.t.Fatalf("the phase and the outcome disagree: %+v", r)
	}
	if r.Finished() {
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

// follow fires the job after each of its own runs, if it is a loop.
func (a *auditor) follow() {
	for len(a.toFollow) > 0 {
		earlier := a.toFollow[0]
		a.toFollow = a.toFollow[1:]
		if a.d.Def != nil && slices.Contains(a.d.Def.Triggers, "run.h") {
			firing := status.Record{Trigger: status.ByRun, EventID: a.newEventID()}
			result, _ := Follow(a.d, a.o, a.w, earlier, firing, func(string) int { return maxRounds })
			a.take(result)
			a.plan()
		}
	}
}

func (a *auditor) newEventID() string {
	a.events++
	return fmt.Sprint("event-", a.events)
}

// audit checks what must hold after every move.
func (a *auditor) audit() {
	a.follow()
	unfinished := len(a.o.Queue)
	for _, proc := range a.o.Processes {
		if proc.Run != nil {
			unfinished++
		}
	}
	repeats := map[int64]int{}
	for _, r := range a.records {
		repeats[r.RetryOf]++
		if !r.Finished() {
			unfinished--
		}
	}
	if unfinished != 0 || int64(len(a.records)+a.forgotten) != a.o.LastRunID {
		a.t.Fatalf("the queue and the records disagree: %+v, %+v", a.o, a.records)
	}
	// So an event that has not run is in one queued record, or in one that `retry --failed` takes.
	for id, r := range a.records {
		if repeats[id] > 1 || r.Retried != (repeats[id] == 1) {
			a.t.Fatalf("run %d has %d repeats: %+v", id, repeats[id], r)
		}
	}
	if again := Plan(a.d, a.o, a.w); len(again.Actions) > 0 {
		a.t.Fatalf("planning again gives %+v", again.Actions)
	}
}

// move is one thing that can happen, and when it can.
type move struct {
	possible bool
	do       func(*rapid.T)
}

func (a *auditor) moves() map[string]move {
	isJob := a.d.Def != nil && a.d.Def.IsJob()
	running := len(a.o.Processes) > 0
	awaiting := a.awaitingApproval()
	process := func(t *rapid.T) int { return rapid.IntRange(0, len(a.o.Processes)-1).Draw(t, "process") }
	seconds := func(t *rapid.T, from, to int) time.Duration {
		return time.Duration(rapid.IntRange(from, to).Draw(t, "seconds")) * time.Second
	}
	firing := func(t *rapid.T) status.Record {
		group := fmt.Sprint(rapid.IntRange(1, 3).Draw(t, "group"))
		return status.Record{Trigger: status.ByWebhook, EventID: a.newEventID(), Group: group}
	}
	return map[string]move{
		"edit":    {true, func(t *rapid.T) { a.edit(rapid.SampledFrom(definitions).Draw(t, "definition")) }},
		"remove":  {a.d.Def != nil, func(*rapid.T) { a.remove() }},
		"rm":      {a.d.Def == nil && !running, func(*rapid.T) { a.forget() }},
		"exit":    {running, func(t *rapid.T) { a.exitOf(process(t), rapid.IntRange(0, 1).Draw(t, "code")) }},
		"pass":    {true, func(t *rapid.T) { a.pass(seconds(t, 1, 400)) }},
		"jump":    {true, func(t *rapid.T) { a.jump(seconds(t, -1800, 90000)) }},
		"fire":    {isJob, func(t *rapid.T) { a.fire(firing(t)) }},
		"trigger": {isJob, func(*rapid.T) { a.fire(status.Record{Trigger: status.ByManual}) }},
		"retry":   {isJob, func(*rapid.T) { a.retryFailed() }},
		"stop":    {true, func(*rapid.T) { a.order(Cancel()) }},
		"resume":  {isJob, func(*rapid.T) { a.order(Resume()) }},
		"reboot":  {true, func(t *rapid.T) { a.reboot(seconds(t, 0, 7200)) }},
		"approve": {len(awaiting) > 0, func(t *rapid.T) { a.order(Approve(rapid.SampledFrom(awaiting).Draw(t, "run"))) }},
		"stop --run": {isJob && a.o.LastRunID > 0, func(t *rapid.T) {
			a.order(CancelRun(rapid.Int64Range(1, a.o.LastRunID).Draw(t, "run"), status.ReasonStopped))
		}},
		"burst": {isJob, func(t *rapid.T) {
			for range 3 {
				a.fire(firing(t))
			}
		}},
		"pause": {isJob, func(*rapid.T) {
			a.d.Paused = !a.d.Paused
			a.plan()
		}},
		"start fault": {true, func(t *rapid.T) {
			a.startFault = rapid.SampledFrom([]NotStarted{"", "", SetupFault, EventFault}).Draw(t, "fault")
		}},
		"health report": {running && a.o.Processes[0].Health.Probing, func(t *rapid.T) {
			a.o.Processes[0].Health.Report = &Report{Error: rapid.SampledFrom([]string{"", "refused"}).Draw(t, "report")}
			a.plan()
		}},
		"spend": {running, func(*rapid.T) {
			spent := a.o.Processes[0].Counted
			a.use(spent.Tokens+200, new(spent.CostUSD+0.7))
		}},
		"refusal": {running, func(t *rapid.T) {
			i := process(t)
			a.o.Processes[i].Meter.Model = &Model{ErrorClass: rapid.SampledFrom([]string{"quota", "auth"}).Draw(t, "class")}
			a.exitOf(i, 1)
		}},
		"controller restart": {true, func(*rapid.T) {
			a.reload()
			a.plan()
		}},
		"crash before a start": {isJob, func(t *rapid.T) {
			result, _ := Admit(a.d, a.o, a.w, firing(t))
			a.take(result)
			a.planOnce()
			a.reload()
			a.plan()
		}},
	}
}

// move makes one of the moves that are possible.
func (a *auditor) move(t *rapid.T) {
	moves := a.moves()
	maps.DeleteFunc(moves, func(_ string, m move) bool { return !m.possible })
	moves[rapid.SampledFrom(slices.Sorted(maps.Keys(moves))).Draw(t, "move")].do(t)
	a.audit()
}

func (a *auditor) forget() {
	a.forgotten += len(a.records)
	clear(a.records)
	a.order(Forget())
}

func (a *auditor) needingRetry() (runs []status.Record) {
	for _, id := range slices.Sorted(maps.Keys(a.records)) {
		if r := a.records[id]; r.NeedsRetry() {
			runs = append(runs, r)
		}
	}
	return runs
}

func (a *auditor) awaitingApproval() (ids []int64) {
	for _, r := range a.o.Queue {
		if awaitsApproval(r) {
			ids = append(ids, r.RunID)
		}
	}
	return ids
}

func (a *auditor) retryFailed() {
	result, _ := Retry(a.d, a.o, a.w, a.needingRetry())
	a.take(result)
	a.plan()
}

func (a *auditor) drainQueue() {
	for i := 0; len(a.o.Queue)+len(a.o.Processes) > 0; i++ {
		if i > 5000 {
			a.t.Fatalf("the queue does not drain: %+v", a.last.Status)
		}
		for _, id := range a.awaitingApproval() {
			a.order(Approve(id))
		}
		if len(a.o.Processes) > 0 {
			a.exit(0)
		} else {
			a.pass(maxQuotaDelay)
		}
	}
	a.audit()
}

// converge mends everything, and checks that each event is dealt with and that the desired state follows.
func (a *auditor) converge() {
	a.d.Paused = false
	a.startFault = ""
	a.edit(hooked + "max_queue = 100000")
	a.drainQueue()
	a.retryFailed()
	a.drainQueue()
	if left := a.needingRetry(); len(left) > 0 {
		a.t.Fatalf("these still need a retry: %+v", left)
	}
	a.edit("enabled = true")
	a.audit()
	a.wantState(status.Running, status.ReasonRunning)
	a.remove()
	a.exit(143)
	a.audit()
	a.wantState(status.Stopped, status.ReasonRemoved)
}

func TestPropertyItConvergesRunsNothingTwiceAndLosesNothing(t *testing.T) {
	seeds := []string{"1", "2", "3", "4", "5"}
	if chosen := flag.Lookup("rapid.seed").Value.String(); chosen != "0" {
		seeds = []string{chosen}
	}
	for _, seed := range seeds {
		t.Run("seed "+seed, func(t *testing.T) {
			defer flag.Set("rapid.seed", flag.Lookup("rapid.seed").Value.String())
			flag.Set("rapid.seed", seed)
			rapid.Check(t, func(t *rapid.T) {
				a := newAuditor(t)
				t.Repeat(map[string]func(*rapid.T){"move": a.move})
				a.converge()
			})
		})
	}
}
