package cli

import (
	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/doctor"
	"harness/cmd/harness/internal/text"
)

func init() { register(doctorCommand) }

func doctorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Look for problems, and say what to do about each",
		Long: `Look for problems in the config, the daemon, executables, secret files, listeners,
sources, alerts, storage and worktrees, and say what to do about each.

It changes nothing and needs no daemon. It exits 1 if a row fails; warnings alone exit 0.`,
		Example: `  harness doctor
  harness doctor --json | jq '.[] | select(.status != "ok")'`,
		Args: needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			rows := doctor.Examine(cmd.Context(), a.places, a.client)
			styles := map[doctor.Level]text.Style{doctor.OK: text.Good, doctor.Warn: text.Warn, doctor.Fail: text.Bad}
			counts := map[doctor.Level]int{}
			t := &text.Table{Columns: []text.Column{{}, {}, {Wrap: true}}}
			for _, row := range rows {
				counts[row.Status]++
				t.Row(styles[row.Status].Of(string(row.Status)), text.Plain.Of(row.Check), text.Plain.Of(row.Message))
				if row.Fix != "" {
					t.Row(text.Span{}, text.Span{}, text.Accent.Of("→ "+row.Fix))
				}
			}
			err := a.show(rows, func() {
				a.out.Table(t)
				if counts[doctor.OK] < len(rows) {
					a.out.Printf("\n%s, %s.\n", text.Count(counts[doctor.Fail], "failure"), text.Count(counts[doctor.Warn], "warning"))
				}
			})
			if err == nil && counts[doctor.Fail] > 0 {
				return exitCode(exitFailure)
			}
			return err
		},
	}
}
