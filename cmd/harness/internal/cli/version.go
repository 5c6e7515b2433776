package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/version"
)

func init() { register(versionCommand) }

func versionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print this binary's version and commit",
		Example: "  harness version",
		Args:    needs(),
		RunE: func(*cobra.Command, []string) error {
			v := struct {
				Version string `json:"version"`
				version.Build
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{version.String(), version.Current(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return a.show(v, func() { a.out.Printf("harness %s (%s, %s)\n", v.Version, v.Go, v.Platform) })
		},
	}
}
