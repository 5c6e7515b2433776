package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/spec"
)

func init() {
	register(profilesCommand)
	register(useProfileCommand)
}

func profilesCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "profiles",
		Short:   "List the profiles, and which of them count",
		Long:    `List the profiles. The members of an active one count as enabled.`,
		Example: `  harness profiles`,
		Args:    needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			profiles, err := a.client.Profiles(cmd.Context())
			if err != nil {
				return err
			}
			return a.printProfiles(profiles)
		},
	}
}

func useProfileCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "use-profile NAME",
		Short: "Make one profile the only one that counts",
		Long: `Make one profile the only one that counts: its members start, and the members of other
profiles stop unless they are enabled by themselves. The choice outlives the daemon.`,
		Example: `  harness use-profile work`,
		Args:    needs("NAME"),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			if len(args) == 0 && a.locate() == nil {
				for name := range spec.Load(a.places.SpecOptions(), nil).Profiles {
					names = append(names, name)
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			profiles, err := a.client.UseProfile(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.printProfiles(profiles)
		},
	}
}

func (a *app) printProfiles(profiles []api.Profile) error {
	return a.show(api.OrEmpty(profiles), func() {
		if len(profiles) == 0 {
			a.out.Printf("No profiles yet. Save one in %s, such as:\n\n", a.places.Short(a.places.Config))
			a.out.Printf("  [profile.work]\n  harnesses = [\"db\", \"web\"]\n  autostart = true\n")
			return
		}
		t := &text.Table{Columns: []text.Column{
			{Title: "NAME"}, {Title: "ACTIVE"}, {Title: "AUTOSTART"}, {Title: "HARNESSES"}, {Title: "DESCRIPTION", Wrap: true},
		}}
		yesNo := map[bool]text.Span{true: text.Good.Of("yes"), false: text.Dim.Of("no")}
		for _, p := range profiles {
			t.Row(text.Plain.Of(p.Name), yesNo[p.Active], yesNo[p.Autostart],
				text.Plain.Of(strings.Join(p.Harnesses, ", ")), text.Plain.Of(p.Description))
		}
		a.out.Table(t)
	})
}
