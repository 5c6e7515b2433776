package cli

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/status"
	"harness/status/store"
)

func init() { register(usageCommand) }

func usageCommand(a *app) *cobra.Command {
	var days int
	cmd := &cobra.Command{
		Use:        "usage [NAME]",
		SuggestFor: []string{"cost", "spend"},
		Short:      "Show runs, tokens and cost by day and harness",
		Long: `Show runs, tokens and cost by day and harness. The totals outlast pruned runs.
A figure that no agent reported is left blank. This needs no daemon.`,
		Example:           "  harness usage\n  harness usage review --days 30",
		Args:              needs("[NAME]"),
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			if days < 1 || days > api.MaxUsageDays {
				return usagef("--days must be from 1 to %d", api.MaxUsageDays)
			}
			rows, err := a.client.Usage(cmd.Context(), days)
			if errors.Is(err, api.ErrNoDaemon) {
				since := api.FirstUsageDay(days)
				rows, err = stored(a, func(r *store.Reader) ([]status.DayUsage, error) { return r.Usage(since) })
			}
			if err != nil {
				return err
			}
			if name := a.optionalName(cmd.Context(), args); name != "" {
				rows = slices.DeleteFunc(rows, func(u status.DayUsage) bool { return u.Harness != name })
				// A misspelt name must not read as "it has cost nothing".
				if _, err := a.client.Runs(cmd.Context(), name, 1); len(rows) == 0 && api.HasCode(err, api.CodeNotFound) {
					return err
				}
			}
			return a.show(api.OrEmpty(rows), func() {
				if len(rows) == 0 {
					a.out.Printf("Nothing has run in the last %s.\n", text.Count(days, "day"))
					return
				}
				a.out.Table(usageTable(rows))
			})
		},
	}
	cmd.Flags().IntVar(&days, "days", api.DefaultUsageDays, "cover the last `N` days, today included")
	return cmd
}

func usageTable(rows []status.DayUsage) *text.Table {
	total := status.DayUsage{Day: "total"}
	for _, u := range rows {
		total.Runs += u.Runs
		total.Tokens = sum(total.Tokens, u.Tokens)
		total.CostUSD = sum(total.CostUSD, u.CostUSD)
	}
	// The bars show cost if that is known, else tokens, else runs.
	title := "BY RUNS"
	measure := func(u status.DayUsage) float64 { return float64(u.Runs) }
	switch {
	case known(total.CostUSD) > 0:
		title = "BY COST"
		measure = func(u status.DayUsage) float64 { return known(u.CostUSD) }
	case known(total.Tokens) > 0:
		title = "BY TOKENS"
		measure = func(u status.DayUsage) float64 { return known(u.Tokens) }
	}
	var longest float64
	for _, u := range rows {
		longest = max(longest, measure(u))
	}

	t := &text.Table{Columns: []text.Column{
		{Title: "DAY"}, {Title: "HARNESS"}, {Title: "RUNS", Right: true}, {Title: "TOKENS", Right: true},
		{Title: "COST", Right: true}, {Title: title, Optional: 1},
	}}
	add := func(u status.DayUsage, style text.Style, bar string) {
		tokens := ""
		if u.Tokens != nil {
			tokens = text.Tokens(*u.Tokens)
		}
		t.Row(style.Of(u.Day), style.Of(u.Harness), style.Of(strconv.Itoa(u.Runs)), style.Of(tokens),
			style.Of(text.Cost(u.CostUSD)), text.Accent.Of(bar))
	}
	for _, u := range rows {
		add(u, text.Plain, bar(measure(u), longest))
	}
	add(total, text.Bold, "")
	return t
}

// sum adds two figures, where nil means unknown. The result is nil only if both are.
func sum[N int64 | float64](x, y *N) *N {
	if x == nil || y == nil {
		return cmp.Or(x, y)
	}
	return new(*x + *y)
}

func known[N int64 | float64](n *N) float64 {
	if n == nil {
		return 0
	}
	return float64(*n)
}

// bar draws value in eighths of a cell, rounding up so that a small value still shows.
func bar(value, longest float64) string {
	const cells = 20
	if value <= 0 {
		return ""
	}
	eighths := int(math.Ceil(value / longest * cells * 8))
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}
