package agent

import (
	"slices"

	"harness/schema"
)

var _ = register(Adapter{
	Kind: "opencode", Executable: "opencode", Cost: CostLive,
	flags: func(h *schema.Harness, workdir string) []string {
		return slices.Concat([]string{"run", "--dir", workdir}, modelFlag(h), when(h.AutoAccept, "--auto"))
	},
})
