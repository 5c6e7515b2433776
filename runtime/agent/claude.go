package agent

import (
	"slices"
	"strconv"

	"harness/schema"
)

var _ = register(Adapter{
	Kind: "claude-code", Executable: "claude", Structured: true, Cost: CostAtEnd,
	flags: func(h *schema.Harness, _ string) []string {
		return slices.Concat([]string{"-p", "--output-format", "stream-json", "--verbose"}, modelFlag(h),
			when(h.MaxTurns > 0, "--max-turns", strconv.Itoa(h.MaxTurns)),
			when(h.AutoAccept, "--dangerously-skip-permissions"))
	},
})
