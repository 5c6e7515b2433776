package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"harness/cmd/harness/internal/text"
)

// groups orders the commands in help.
var groups = []struct {
	title string
	names []string
}{
	{"See what is going on:", []string{"list", "report", "describe", "logs", "attach", "runs", "show", "usage", "triggers", "events", "dashboard"}},
	{"Steer it:", []string{"start", "stop", "restart", "trigger", "retry", "pause", "resume", "run", "rm"}},
	{"Answer a run:", []string{"approve", "reject", "reply", "takeover", "dismiss"}},
	{"Configure it:", []string{"check", "diff", "render", "reload", "config", "up", "down", "profiles", "use-profile", "package"}},
	{"Set it up:", []string{"demo", "daemon", "service", "doctor", "completion", "version"}},
}

// addInGroups adds the commands to root, in their groups.
func addInGroups(root *cobra.Command, built map[string]*cobra.Command) {
	cobra.EnableCommandSorting = false
	for _, group := range groups {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, name := range group.names {
			if cmd := built[name]; cmd != nil {
				cmd.GroupID = group.title
				root.AddCommand(cmd)
				delete(built, name)
			}
		}
	}
	for _, cmd := range built {
		root.AddCommand(cmd)
	}
}

// helpCommand replaces cobra's, which exits 0 for an unknown command.
func helpCommand(root *cobra.Command) *cobra.Command {
	return &cobra.Command{
		Use:     "help [COMMAND]",
		Short:   "Show a command's help",
		Example: "  harness help daemon restart",
		GroupID: groups[len(groups)-1].title,
		RunE: func(_ *cobra.Command, args []string) error {
			cmd, rest, err := root.Find(args)
			err = cmp.Or(err, noSuchCommand(cmd, rest))
			if err != nil {
				return err
			}
			cmd.InitDefaultHelpFlag()
			return cmd.Help()
		},
	}
}

// fitHelp makes help fill its paragraphs and wrap its flags, to 80 columns at most.
func (a *app) fitHelp(root *cobra.Command) {
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		width := max(min(cmp.Or(a.out.Width, 80), 80), 40)
		for paragraph := range strings.SplitSeq(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n") {
			// An indented line marks a paragraph that is laid out already.
			if !strings.Contains("\n"+paragraph, "\n ") {
				paragraph = text.Wrap(strings.ReplaceAll(paragraph, "\n", " "), width)
			}
			a.out.Lines("", paragraph+"\n\n")
		}
		usage := cmd.UsageString()
		for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
			usage = strings.Replace(usage, strings.TrimSpace(flags.FlagUsages()), strings.TrimSpace(flags.FlagUsagesWrapped(width)), 1)
		}
		a.out.Lines("", usage)
	})
}
