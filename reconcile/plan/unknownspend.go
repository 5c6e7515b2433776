package plan

import (
	"fmt"
	"strings"

	"harness/schema"
	"harness/schema/result"
	"harness/status"
)

// unknownSpend says why a cap on a process cannot be kept, or returns nil.
func (p *planner) unknownSpend(proc *Process) *Unpriced {
	costCapped := proc.Spec.MaxCostUSD > 0 || p.costCapped()
	if !costCapped && proc.Spec.MaxTokens == 0 {
		return nil
	}
	meter := proc.Meter
	ended := proc.Exit != nil
	called := meter.Usage != nil && meter.Usage.ModelCalls > 0
	switch {
	case meter.Ambiguous:
		return &Unpriced{Ambiguous: true}
	case meter.Gap == result.GapNoTrace && (!ended || neverCalled(proc)):
		return nil
	case meter.Gap != "":
		return &Unpriced{Gap: meter.Gap}
	case ended && called && proc.Spec.MaxTokens > 0 && meter.Usage.Tokens == nil:
		return &Unpriced{Gap: result.GapUnreadable}
	case !costCapped:
		return nil
	case len(meter.Unpriced) > 0 && !proc.Spec.CostAtEnd, ended && called && meter.Usage.CostUSD == nil:
		return &Unpriced{Models: meter.Unpriced}
	}
	return nil
}

// unmeasured reports whether a cap applies to a process whose spending will never be known.
func (p *planner) unmeasured(proc *Process) bool { return p.unknownSpend(proc) != nil }

// neverCalled reports whether the end of a process explains why its CLI left no trace.
func neverCalled(proc *Process) bool {
	exit := proc.Exit
	switch {
	// A resident that nobody spoke to begins no session.
	case proc.Run == nil, exit.Findings.PreRunFailure != "", exit.Findings.StartFailure != "":
		return true
	case proc.Stop != nil:
		return proc.Stop.Reason != status.ReasonTimeout && proc.Stop.Reason != status.ReasonStalled
	}
	// The CLI refused its arguments or its settings. A script's exit code says nothing of the CLI's.
	return proc.Spec.Kind.IsAgent() && !exit.succeeded()
}

// holdIfUnpriced holds a capped harness whose process has ended at an unknown cost.
func (p *planner) holdIfUnpriced(proc Process) {
	if unknown := p.unknownSpend(&proc); unknown != nil {
		p.state.Unpriced = unknown
		p.alert(schema.AlertBudget, proc.Run, "is held, because a cap applies and what it spends is unknown")
	}
}

// lacksTranscript reports whether the tokens are as unknown as the cost.
func (u *Unpriced) lacksTranscript() bool {
	return u.Ambiguous || u.Gap != "" && u.Gap != result.GapNoPrice
}

// explain gives the cause, and what would mend it.
func (u *Unpriced) explain() string {
	const unknownCost = "its cost is unknown, so a cost cap cannot be kept: "
	switch {
	case u.Ambiguous:
		return "its transcript cannot be told from another's in the same directory, " +
			"so a cap cannot be kept: give it a workdir of its own, or worktree = true"
	case u.Gap == result.GapMissing, u.Gap == result.GapNoTrace:
		return "its agent's transcript was not found, so a cap cannot be kept: " +
			"start the agent in every run, with transcripts on and any other place for them set in env; then `harness resume`"
	case u.Gap == result.GapUnreadable:
		return "a part of its transcript cannot be read, so a cap cannot be kept: " +
			"check the file and the agent's version; then `harness resume`"
	case u.Gap == result.GapTimeout:
		return "reading its transcript timed out, so a cap cannot be kept: check the disk that holds it; then `harness resume`"
	case u.Gap == result.GapNoPrice:
		return unknownCost + "give the model its cost_per_1m_in and cost_per_1m_out in crush.json; then `harness resume`"
	case len(u.Models) == 0:
		return unknownCost + "the agent reported none; `harness resume` tries again"
	}
	tables := make([]string, len(u.Models))
	for i, model := range u.Models {
		tables[i] = fmt.Sprintf("[price.%q]", model)
	}
	return unknownCost + "add " + strings.Join(tables, " and ")
}
