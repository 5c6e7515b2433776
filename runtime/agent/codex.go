package agent

import (
	"slices"

	"harness/schema"
)

var _ = register(Adapter{
	Kind: "codex", Executable: "codex", Structured: true, Cost: CostNever,
	flags: func(h *schema.Harness, _ string) []string {
		return slices.Concat([]string{"exec", "--json", "--skip-git-repo-check"}, modelFlag(h),
			when(h.AutoAccept, "--sandbox", "workspace-write"))
	},
})
