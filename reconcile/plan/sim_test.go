package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/BurntSushi/toml"

	"harness/runtime/runner"
	"harness/schema"
	"harness/status"
)

// reporter is what testing.T and rapid.T share.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// sim plays the controller for one harness, on a clock that it is told to move.
type sim struct {
	t reporter
	d Desired
	o Observed
	w World

	// startFault makes every start fail, unless it is empty.
	startFault NotStarted

	last Result
	// records is the store: the latest version of every record ever written.
	records map[int64]status.Record
	// done lists every action so far.
	done     []Action
	onAction func(Action)
}

func newSim(t reporter, start, definition string) *sim {
	t.Helper()
	wall, err := time.Parse(time.RFC3339, start)
	if err != nil {
		t.Fatalf("%v", err)
	}
	s := &sim{t: t, records: map[int64]status.Record{}, w: World{Wall: wall, Awake: time.Hour, Epoch: "e", Slots: math.MaxInt}}
	s.edit(definition)
	return s
}

// edit declares the harness with these keys, on top of a command's.
func (s *sim) edit(definition string) {
	s.t.Helper()
	table := schema.Table{}
	if _, err := toml.Decode(definition, &table); err != nil {
		s.t.Fatalf("%v", err)
	}
	if table["harness"] == nil {
		table["harness"] = "command"
		if table["argv"] == nil {
			table["argv"] = []any{"true"}
		}
	}
	def, problems := schema.DecodeHarness("h", table, schema.Context{Origin: schema.Global, Dir: "/etc", Home: "/home", WorkRoot: "/state/work"})
	if len(problems) > 0 {
		s.t.Fatalf("%s: %v", definition, problems)
	}
	s.d = Desired{
		Name: "h", Def: def, Digest: definition, ExecDigest: fmt.Sprint(def.Argv, def.Args, def.Env),
		Wanted: def.Enabled, Why: status.ReasonEnabled, Paused: s.d.Paused && def.IsJob(),
	}
	s.plan()
}

func (s *sim) remove() {
	s.d = Desired{Name: "h"}
	s.plan()
}

func (s *sim) take(r Result) {
	s.o = r.After
	s.done = append(s.done, r.Actions...)
	for _, a := range r.Actions {
		if s.onAction != nil {
			s.onAction(a)
		}
		if a.Op == Write || a.Op == WriteRunning || a.Op == Rewrite {
			s.records[a.Record.RunID] = *a.Record
		}
	}
}

// planOnce leaves what it starts unspawned.
func (s *sim) planOnce() {
	s.last = Plan(s.d, s.o, s.w)
	s.take(s.last)
}

// plan plans until every start has been answered.
func (s *sim) plan() {
	for s.planOnce(); s.answerStarts(); {
		s.planOnce()
	}
}

// answerStarts plays the runner, and returns false if no start was waiting.
func (s *sim) answerStarts() (answered bool) {
	for i := range s.o.Processes {
		proc := &s.o.Processes[i]
		if proc.Started != nil || proc.Exit != nil {
			continue
		}
		answered = true
		if s.startFault == "" {
			proc.Started = &runner.Started{PID: 100 + int(proc.Seq)}
			continue
		}
		proc.Exit = &Exit{
			Exit: status.Exit{At: s.w.Wall, Error: "no such program"}, Awake: s.w.Awake,
			NotStarted: s.startFault, Reason: status.ReasonSpawnFailed,
		}
	}
	return answered
}

func (s *sim) order(step Step) {
	s.take(step(s.d, s.o, s.w))
	s.plan()
}

func (s *sim) fire(r status.Record) status.Record {
	result, record := Admit(s.d, s.o, s.w, r)
	s.take(result)
	s.plan()
	return *record
}

func (s *sim) event(id string) status.Record {
	return s.fire(status.Record{Trigger: status.ByWebhook, Source: "webhook.w", EventID: id})
}

// pass lets time pass, planning only when the planner asked for it.
func (s *sim) pass(d time.Duration) {
	for end := s.w.Awake + d; s.w.Awake < end; {
		step := end - s.w.Awake
		woken := s.last.RequeueAt != 0 && s.last.RequeueAt <= end
		if woken {
			step = s.last.RequeueAt - s.w.Awake
		}
		if step <= 0 {
			s.t.Fatalf("the planner asked to be woken at %v, and it is %v", s.last.RequeueAt, s.w.Awake)
		}
		s.w.Awake, s.w.Wall = s.w.Awake+step, s.w.Wall.Add(step)
		if woken {
			s.plan()
		}
	}
}

// jump moves the wall clock alone, as a suspend or a step does.
func (s *sim) jump(d time.Duration) {
	s.w.Wall = s.w.Wall.Add(d)
	if d > 0 {
		s.w.Woke = s.w.Awake
	}
	s.plan()
}

func (s *sim) exitOf(i, code int) {
	s.t.Helper()
	if i >= len(s.o.Processes) {
		s.t.Fatalf("process %d is not running: %+v", i, s.last.Status)
	}
	s.o.Processes[i].Exit = &Exit{Exit: status.Exit{At: s.w.Wall, Code: &code}, Awake: s.w.Awake}
	s.plan()
}

func (s *sim) exit(code int) {
	s.t.Helper()
	s.exitOf(0, code)
}

// use sets what the oldest process has used so far.
func (s *sim) use(tokens int64, cost *float64, unpriced ...string) {
	s.o.Processes[0].Meter = Meter{
		Usage: &status.Usage{ModelCalls: 1, Tokens: &status.Tokens{Input: tokens}, CostUSD: cost}, Model: &Model{},
		Unpriced: unpriced, LastActivity: s.w.Awake,
	}
	s.plan()
}

// reload goes through the stored form, as a new controller does.
func (s *sim) reload() {
	s.t.Helper()
	data, err := json.Marshal(s.o)
	var o Observed
	if err == nil {
		err = json.Unmarshal(data, &o)
	}
	if err != nil {
		s.t.Fatalf("%v", err)
	}
	for _, r := range s.records {
		if r.Phase == status.PhaseQueued || awaitsApproval(&r) {
			o.Queue = append(o.Queue, &r)
		}
	}
	slices.SortFunc(o.Queue, QueueOrder)
	for i, proc := range s.o.Processes {
		o.Processes[i].Started = proc.Started
		o.Processes[i].Meter = proc.Meter
		if proc.Started == nil {
			o.Processes[i].Exit = &Exit{Exit: status.Exit{At: s.w.Wall}, Awake: s.w.Awake, NotStarted: Withdrawn}
		}
	}
	s.o = o
}

// reboot loses every process, and comes back after down.
func (s *sim) reboot(down time.Duration) {
	s.reload()
	s.w.Wall, s.w.Awake, s.w.Woke = s.w.Wall.Add(down), time.Second, 0
	for i := range s.o.Processes {
		s.o.Processes[i].Exit = &Exit{Exit: status.Exit{At: s.w.Wall}, Awake: s.w.Awake, Reason: status.ReasonLost}
	}
	s.order(DaemonStarted())
}

func (s *sim) count(op Op) (n int) {
	for _, a := range s.done {
		if a.Op == op {
			n++
		}
	}
	return n
}

func (s *sim) wantCount(op Op, want int) {
	s.t.Helper()
	if got := s.count(op); got != want {
		s.t.Fatalf("%d × %s, want %d; now %+v", got, op, want, s.last.Status)
	}
}

func (s *sim) wantState(state status.State, why status.Reason) {
	s.t.Helper()
	if v := s.last.Status; v.State != state || v.Reason != why {
		s.t.Fatalf("it is %s (%s: %s), want %s (%s)", v.State, v.Reason, v.Message, state, why)
	}
}

// wantRuns compares the records, by id, written as outcome[/reason][×coalesced].
func (s *sim) wantRuns(want ...string) {
	s.t.Helper()
	var got []string
	for _, id := range slices.Sorted(maps.Keys(s.records)) {
		r := s.records[id]
		text := r.Word()
		if r.Reason != "" {
			text += "/" + string(r.Reason)
		}
		if r.Coalesced > 1 {
			text += fmt.Sprint("×", r.Coalesced)
		}
		got = append(got, text)
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("the runs are %q, want %q", got, want)
	}
}

func (s *sim) wantAlerts(want ...schema.Alert) {
	s.t.Helper()
	var got []schema.Alert
	for _, a := range s.done {
		if a.Op == Notify && a.Alert != schema.AlertSuccess {
			got = append(got, a.Alert)
		}
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("the alerts are %q, want %q", got, want)
	}
}
