package results

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"harness/status"
	"harness/status/store"
)

// NeedKind says what a person is needed for.
type NeedKind string

// The kinds of Need, in the order in which they are listed.
const (
	NeedsHuman NeedKind = "needs_human"
	Approval   NeedKind = "awaiting_approval"
	Held       NeedKind = "held"
	Failure    NeedKind = "failed"
)

var needOrder = []NeedKind{NeedsHuman, Approval, Held, Failure}

// Need is a run, or a harness, that waits for a person.
type Need struct {
	Kind    NeedKind      `json:"kind"`
	Harness string        `json:"harness"`
	Since   time.Time     `json:"since"`
	Reason  status.Reason `json:"reason,omitempty"`
	// Why is the daemon's account. What the run itself said is in Run.
	Why string `json:"why"`
	// Commands are what a person can type, the likeliest first.
	Commands []string `json:"commands"`
	// Run is nil if it is the harness that needs a person.
	Run *Run `json:"run,omitempty"`
}

// Needs returns what needs a person, by kind and then newest first: the runs that need a human or await
// approval, the harnesses that are held or have given up, and the failures that nobody has followed up.
// A failure from before since counts only while it is its job's last run.
func (r *Reader) Needs(since time.Time) ([]Need, error) {
	ended, err := r.store.EndedSince(since)
	if err != nil {
		return nil, err
	}
	return r.needs(ended, since)
}

func (r *Reader) needs(ended []status.Record, since time.Time) ([]Need, error) {
	records, err := r.store.WaitingForPerson()
	if err != nil {
		return nil, err
	}
	harnesses, err := r.store.LastKnown()
	if err != nil {
		return nil, err
	}
	records = append(records, openFailures(ended)...)
	needs := []Need{}
	for _, h := range harnesses {
		now := lastTransition(h)
		if need, ok := harnessNeed(h.Harness, now); ok {
			needs = append(needs, need)
		}
		if last := h.LastRun; last != nil && last.IsOpenFailure() && last.EndedAt.Before(since) && now.Reason != status.ReasonRemoved {
			records = append(records, *last)
		}
	}
	for _, run := range r.loadAll(records) {
		need, _ := NeedOf(&run.Record)
		r.AddSubject(&run)
		need.Run = &run
		needs = append(needs, need)
	}
	slices.SortStableFunc(needs, func(a, b Need) int {
		return cmp.Or(slices.Index(needOrder, a.Kind)-slices.Index(needOrder, b.Kind), b.Since.Compare(a.Since))
	})
	return needs, nil
}

// openFailures picks the failures among runs that are in the order of their ends. Runs of a job that have
// no event all do the same work, so a success follows up the failures before it. An event needs its own retry,
// unless a loop has gone round again because of its run.
func openFailures(ended []status.Record) (failures []status.Record) {
	succeededSince := map[string]bool{}
	wentRound := map[status.RunRef]bool{}
	for i := range slices.Backward(ended) {
		r := &ended[i]
		if f := r.Follows; f != nil && r.Iteration > f.Iteration && !r.StartedAt.IsZero() {
			wentRound[status.RunRef{Harness: f.Harness, ID: f.RunID}] = true
		}
		switch {
		case wentRound[r.Ref()]:
		case r.Outcome == status.RunSuccess && r.EventID == "":
			succeededSince[r.Harness] = true
		case r.IsOpenFailure() && (r.EventID != "" || !succeededSince[r.Harness]):
			failures = append(failures, *r)
		}
	}
	return failures
}

// NeedOf says what a run asks of a person, going by its record alone. The Need has no Run.
func NeedOf(r *status.Record) (need Need, ok bool) {
	command := func(verb string) string { return fmt.Sprintf("harness %s %s %d", verb, r.Harness, r.RunID) }
	reply := command("reply") + ` "..."`
	need = Need{Harness: r.Harness, Since: r.EndedAt, Reason: r.Reason, Why: Why(r), Commands: []string{command("retry")}}
	switch {
	case r.Phase == status.PhaseAwaitingApproval:
		need.Kind = Approval
		need.Since = r.QueuedAt
		need.Commands = []string{command("approve"), command("reject")}
	case r.WaitsForPerson():
		need.Kind = NeedsHuman
		switch {
		case r.Session == "":
		case r.Reason == status.ReasonDenied: // a reply would be denied the same
			need.Commands = []string{command("retry"), command("takeover")}
		default:
			need.Commands = []string{reply, command("retry")}
		}
	case r.IsOpenFailure():
		need.Kind = Failure
		logs := fmt.Sprintf("harness logs %s --run %d", r.Harness, r.RunID)
		switch {
		case r.EndsRejectedLoop():
			need.Commands = []string{fmt.Sprintf("harness show %s %d", r.Follows.Harness, r.Follows.RunID)}
		case r.Reason == status.ReasonEventLost:
			need.Commands = []string{command("show")}
		case r.Reason == status.ReasonRemoved:
			need.Commands = []string{"harness retry NEW --from " + r.Harness}
		case r.Reason == status.ReasonSpawnFailed && r.ReplyTo != 0:
			need.Commands = []string{command("retry"), fmt.Sprintf("harness retry %s %d", r.Harness, r.ReplyTo)}
		case r.Reason == status.ReasonBudget && r.Session != "":
			need.Commands = []string{reply, logs}
		case r.Reason == status.ReasonSpawnFailed || r.Reason == status.ReasonWorktree:
		case !r.StartedAt.IsZero() && !r.OutputPruned:
			need.Commands = []string{logs, command("retry")}
		}
	default:
		return Need{}, false
	}
	return need, true
}

// lastTransition passes over the end of the daemon, which lifts no hold.
func lastTransition(h store.LastKnown) status.Transition {
	for _, t := range slices.Backward(h.History) {
		if t.Reason != status.ReasonShutdown {
			return t
		}
	}
	return status.Transition{}
}

// harnessNeed describes a harness that is held, other than on the operator's orders, or has given up.
func harnessNeed(name string, now status.Transition) (need Need, ok bool) {
	describe := "harness describe " + name
	need = Need{Kind: Held, Harness: name, Since: now.At, Reason: now.Reason, Why: now.Message}
	switch {
	case now.State == status.Failed:
		need.Kind = Failure
		need.Commands = []string{"harness logs " + name, "harness restart " + name}
	case !IsHeld(now.State, now.Reason):
		return Need{}, false
	case now.Reason == status.ReasonBudget:
		need.Commands = []string{"harness usage " + name, describe}
	case now.Reason == status.ReasonCostUnknown: // its message gives the fix
		need.Commands = []string{describe}
	default:
		need.Commands = []string{describe, "harness resume " + name}
	}
	return need, true
}

// IsHeld reports whether a harness that is in a state for a reason is held, other than on the operator's orders.
func IsHeld(state status.State, reason status.Reason) bool {
	return state != status.Failed && state != status.Flapping && (reason == status.ReasonBudget || slices.Contains(liftedByResume, reason))
}

var liftedByResume = []status.Reason{
	status.ReasonAuth, status.ReasonQuota, status.ReasonCostUnknown, status.ReasonSpawnFailed, status.ReasonWorktree,
}
