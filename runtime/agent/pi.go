package agent

import (
	"strings"

	"harness/schema"
)

var _ = register(Adapter{
	Kind: "pi", Executable: "pi", Cost: CostLive,
	flags: piFlags,
	// pi has no "--", and reads an argument that starts with "@" as a file name.
	guard: func(prompt string, _ bool) []string {
		if strings.HasPrefix(prompt, "-") || strings.HasPrefix(prompt, "@") {
			prompt = "\n" + prompt
		}
		return []string{prompt}
	},
})

func piFlags(h *schema.Harness, _ string) []string {
	return append([]string{"--print"}, modelFlag(h)...)
}
