package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"harness/schema"
	"harness/status"
)

// Day names the day that t is in, in t's zone.
func Day(t time.Time) string { return t.Format(time.DateOnly) }

// account adds what the processes have used since the last plan to today's totals.
func (p *pass) account() {
	if day := Day(p.Wall); p.Today.Day != day {
		p.Today = status.DayUsage{Day: day, Harness: p.Name}
	}
	for i := range p.Processes {
		proc := &p.Processes[i]
		used, now := proc.Meter.Usage, proc.Meter.spend()
		// A new controller reads the transcripts again from their start, so the meter may lag the count.
		if used != nil && used.Tokens != nil && now.Tokens >= proc.Counted.Tokens {
			p.Today.Tokens = plus(p.Today.Tokens, now.Tokens-proc.Counted.Tokens)
			proc.Counted.Tokens = now.Tokens
		}
		if used != nil && used.CostUSD != nil && (now.CostUSD >= proc.Counted.CostUSD || proc.Exit != nil) {
			more := now.CostUSD - proc.Counted.CostUSD
			p.Today.CostUSD, p.FleetCost = plus(p.Today.CostUSD, more), p.FleetCost+more
			proc.Counted.CostUSD = now.CostUSD
		}
	}
	if p.Today.CostUSD != nil {
		p.passed(p.tomorrow())
	}
}

func plus[T int64 | float64](total *T, more T) *T {
	if total == nil {
		return new(max(more, 0))
	}
	return new(max(*total+more, 0))
}

// tomorrow is the first moment of the next day, also where DST skips midnight.
func (p *pass) tomorrow() time.Time {
	year, month, day := p.Wall.Date()
	t := time.Date(year, month, day+1, 0, 0, 0, 0, p.Wall.Location())
	if Day(t) == Day(p.Wall) {
		_, t = t.ZoneBounds()
	}
	return t
}

func (p *pass) untilTomorrow(why string) *Verdict {
	p.passed(p.tomorrow())
	return &Verdict{Reason: status.ReasonBudget, Message: why, Until: p.tomorrow()}
}

// costCapped reports whether any cap on cost applies to the harness.
func (p *pass) costCapped() bool {
	return p.Def != nil && p.Def.Observed() != "" && (p.Def.MaxCostUSD > 0 || p.Def.DailyCostUSD > 0 || p.FleetCap > 0)
}

// unmeasured reports whether a cap applies to a process whose spending will never be known.
func (p *pass) unmeasured(proc *Process) bool {
	capped := proc.Terms.MaxCostUSD > 0 || p.costCapped()
	if proc.Meter.Ambiguous {
		return capped || proc.Terms.MaxTokens > 0
	}
	return capped && len(proc.Meter.Unpriced) > 0 && !proc.Terms.CostAtEnd
}

// overDailyCost names the daily cap that is spent, or is "".
func (p *pass) overDailyCost() string {
	switch {
	case p.Def != nil && p.Def.DailyCostUSD > 0 && p.Today.CostUSD != nil && *p.Today.CostUSD >= p.Def.DailyCostUSD:
		return fmt.Sprintf("daily_cost_usd ($%g) is spent", p.Def.DailyCostUSD)
	case p.FleetCap > 0 && p.FleetCost >= p.FleetCap:
		return fmt.Sprintf("the daemon's daily_cost_usd ($%g) is spent", p.FleetCap)
	}
	return ""
}

// overRunCap names the cap that a run has crossed, or is "".
func overRunCap(proc Process) string {
	switch spent, terms := proc.Meter.spend(), proc.Terms; {
	case terms.MaxTokens > 0 && spent.Tokens > terms.MaxTokens:
		return fmt.Sprintf("max_tokens (%d) is spent", terms.MaxTokens)
	case terms.MaxCostUSD > 0 && spent.CostUSD > terms.MaxCostUSD:
		return fmt.Sprintf("max_cost_usd ($%g) is spent", terms.MaxCostUSD)
	}
	return ""
}

// overBudget says why a cost cap holds the harness, or nil.
func (p *pass) overBudget() *Verdict {
	if p.Unpriced != nil && p.Unpriced.Ambiguous && (p.costCapped() || p.Def.MaxTokens > 0) {
		return &Verdict{Reason: status.ReasonCostUnknown, Message: "its transcript cannot be told from another's in the same directory, " +
			"so a cap cannot be kept: give it a workdir of its own, or worktree = true"}
	}
	if !p.costCapped() {
		return nil
	}
	if spent := p.overDailyCost(); spent != "" {
		return p.untilTomorrow(spent)
	}
	if p.Unpriced != nil && len(p.Unpriced.Models) > 0 && !slices.ContainsFunc(p.Unpriced.Models, p.lacksPrice) {
		p.Unpriced = nil
	}
	var fix string
	switch {
	case p.NeverPriced && p.Def.Model == "":
		fix = `add a [price."MODEL"] table`
	case p.NeverPriced:
		fix = priceAdvice([]string{p.Def.Model})
	case p.Unpriced == nil:
		return nil
	case len(p.Unpriced.Models) > 0:
		fix = priceAdvice(p.Unpriced.Models)
	default:
		fix = "the agent reported none; `harness resume` tries again"
	}
	return &Verdict{Reason: status.ReasonCostUnknown, Message: "its cost is unknown, so a cost cap cannot be kept: " + fix}
}

func (p *pass) lacksPrice(model string) bool {
	_, ok := PriceOf(p.Prices, model)
	return !ok
}

// PriceOf looks a model up. Config often says PROVIDER/MODEL where a transcript
// says MODEL, so failing an exact match either may have a provider in front.
func PriceOf(prices map[string]schema.Price, model string) (schema.Price, bool) {
	if price, ok := prices[model]; ok {
		return price, true
	}
	var best string
	for name := range prices {
		if (strings.HasSuffix(name, "/"+model) || strings.HasSuffix(model, "/"+name)) && (best == "" || name < best) {
			best = name
		}
	}
	return prices[best], best != ""
}

func priceAdvice(models []string) string {
	tables := make([]string, len(models))
	for i, model := range models {
		tables[i] = fmt.Sprintf("[price.%q]", model)
	}
	return "add " + strings.Join(tables, " and ")
}

// noteUnpriced holds a capped harness whose process called a model at an unknown cost.
func (p *pass) noteUnpriced(proc Process) {
	used := proc.Meter.Usage
	if p.unmeasured(&proc) || (used != nil && used.ModelCalls > 0 && used.CostUSD == nil && p.costCapped()) {
		p.Unpriced = &Unpriced{Models: proc.Meter.Unpriced, Ambiguous: proc.Meter.Ambiguous}
		p.alert(schema.AlertBudget, proc.Run, "is held, because a cap applies and what it spends is unknown")
	}
}
