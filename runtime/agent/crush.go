package agent

import (
	"slices"

	"harness/schema"
)

var _ = register(Adapter{
	Kind: "crush", Executable: "crush", Cost: CostLive,
	flags: func(h *schema.Harness, _ string) []string {
		return slices.Concat([]string{"run"}, when(h.Quiet, "--quiet"), modelFlag(h))
	},
})
