package cli

import (
	"github.com/spf13/cobra"

	"harness/schema"
)

func configSchemaCommand(a *app) *cobra.Command {
	var kind string
	cmd := &cobra.Command{
		Use:   "schema",
		Short: "Print a JSON Schema of the config, for editors",
		Long: `Print a JSON Schema of the config, so that an editor can complete and check keys.
It fits the global file, drop-ins and projects alike, unless --for narrows it.`,
		Example: "  harness config schema > ~/.config/harness/harness.schema.json\n  harness config schema --for package",
		Args:    needs(),
		RunE: func(*cobra.Command, []string) error {
			origins := map[string][]schema.Origin{
				"": {schema.Global, schema.Project}, "global": {schema.Global},
				"drop-in": {schema.DropIn}, "project": {schema.Project}, "package": {schema.Manifest},
			}[kind]
			if origins == nil {
				return usagef("--for takes global, drop-in, project or package, not %q", kind)
			}
			return a.out.JSON(schema.JSONSchemaFor(origins...))
		},
	}
	cmd.Flags().StringVar(&kind, "for", "", "describe only this `KIND` of file: global, drop-in, project or package")
	return cmd
}
