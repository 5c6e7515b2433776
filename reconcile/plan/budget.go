package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"harness/schema"
	"harness/status"
)

// Day names the day that spending at t counts toward. A change of zone does not bring
// back the day before, which would start the caps afresh and overwrite that day's totals.
func Day(t, zoneChanged time.Time) string {
	day := t.Format(time.DateOnly)
	if zoneChanged.IsZero() || t.Before(zoneChanged) {
		return day
	}
	return max(day, zoneChanged.Format(time.DateOnly))
}

func (w World) dayOf(t time.Time) string { return Day(t.In(w.Wall.Location()), w.ZoneChanged) }

// account adds what the processes have used since the last plan to today's totals.
func (p *planner) account() {
	if day := p.world.dayOf(p.world.Wall); p.state.Today.Day != day {
		p.state.Today = status.DayUsage{Day: day, Harness: p.desired.Name}
	}
	for i := range p.state.Processes {
		proc := &p.state.Processes[i]
		used := proc.Meter.Usage
		now := proc.Meter.spend()
		// A new controller reads the transcripts again from their start, so the meter may lag the count.
		if used != nil && used.Tokens != nil && now.Tokens >= proc.Counted.Tokens {
			p.state.Today.Tokens = plus(p.state.Today.Tokens, now.Tokens-proc.Counted.Tokens)
			proc.Counted.Tokens = now.Tokens
		}
		whole := used != nil && used.CostUSD != nil
		if now.CostUSD > proc.Counted.CostUSD || whole && (now.CostUSD == proc.Counted.CostUSD || proc.Exit != nil) {
			more := now.CostUSD - proc.Counted.CostUSD
			p.state.Today.CostUSD = plus(p.state.Today.CostUSD, more)
			p.world.FleetCost += more
			proc.Counted.CostUSD = now.CostUSD
		}
	}
	if p.state.Today.CostUSD != nil {
		p.waitUntilWall(p.tomorrow())
	}
}

func plus[T int64 | float64](total *T, more T) *T {
	if total == nil {
		return new(max(more, 0))
	}
	return new(max(*total+more, 0))
}

// tomorrow is the first moment of the next day, also where DST skips midnight.
func (p *planner) tomorrow() time.Time {
	today := p.world.dayOf(p.world.Wall)
	date, _ := time.Parse(time.DateOnly, today)
	year, month, day := date.Date()
	t := time.Date(year, month, day+1, 0, 0, 0, 0, p.world.Wall.Location())
	if p.world.dayOf(t) == today {
		_, t = t.ZoneBounds()
	}
	return t
}

func (p *planner) holdUntilTomorrow(why string) *Status {
	p.waitUntilWall(p.tomorrow())
	return &Status{Reason: status.ReasonBudget, Message: why, Until: p.tomorrow()}
}

// costCapped reports whether any cap on cost applies to the harness.
func (p *planner) costCapped() bool {
	return p.def != nil && p.def.Observed() != "" && (p.def.MaxCostUSD > 0 || p.def.DailyCostUSD > 0 || p.world.FleetCap > 0)
}

// overDailyCost names the daily cap that is spent, or is "".
func (p *planner) overDailyCost() string {
	switch cost := p.state.Today.CostUSD; {
	case p.def != nil && p.def.DailyCostUSD > 0 && cost != nil && *cost >= p.def.DailyCostUSD:
		return fmt.Sprintf("daily_cost_usd ($%g) is spent", p.def.DailyCostUSD)
	case p.world.FleetCap > 0 && p.world.FleetCost >= p.world.FleetCap:
		return fmt.Sprintf("the daemon's daily_cost_usd ($%g) is spent", p.world.FleetCap)
	}
	return ""
}

// overRunCap names the cap that a run has crossed, or is "".
func overRunCap(proc Process) string {
	spent := proc.Meter.spend()
	switch spec := proc.Spec; {
	case spec.MaxTokens > 0 && spent.Tokens > spec.MaxTokens:
		return fmt.Sprintf("max_tokens (%d) is spent", spec.MaxTokens)
	case spec.MaxCostUSD > 0 && spent.CostUSD > spec.MaxCostUSD:
		return fmt.Sprintf("max_cost_usd ($%g) is spent", spec.MaxCostUSD)
	}
	return ""
}

// budgetHold says why a cost cap holds the harness, or nil.
func (p *planner) budgetHold() *Status {
	if u := p.state.Unpriced; u != nil && u.lacksTranscript() && (p.costCapped() || p.def.MaxTokens > 0) {
		return &Status{Reason: status.ReasonCostUnknown, Message: u.explain()}
	}
	if !p.costCapped() {
		return nil
	}
	if spent := p.overDailyCost(); spent != "" {
		return p.holdUntilTomorrow(spent)
	}
	if u := p.state.Unpriced; u != nil && len(u.Models) > 0 && !slices.ContainsFunc(u.Models, p.lacksPrice) {
		p.state.Unpriced = nil
	}
	unknown := p.state.Unpriced
	if p.desired.NeverPriced {
		unknown = &Unpriced{Models: []string{cmp.Or(p.def.Model, "MODEL")}}
	}
	if unknown == nil {
		return nil
	}
	return &Status{Reason: status.ReasonCostUnknown, Message: unknown.explain()}
}

func (p *planner) lacksPrice(model string) bool {
	_, ok := PriceOf(p.world.Prices, model)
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
