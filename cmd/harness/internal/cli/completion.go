package cli

import "github.com/spf13/cobra"

func init() { register(completionCommand) }

func completionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print a shell's completion script",
		Long:  "Print a shell's completion script. It completes commands, flags and the names of harnesses.",
		Example: `  source <(harness completion bash)     # in ~/.bashrc
  source <(harness completion zsh)      # in ~/.zshrc, after compinit
  harness completion fish > ~/.config/fish/completions/harness.fish`,
		ValidArgs: []string{"bash", "zsh", "fish"},
		Args:      needs("SHELL"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "bash":
				return cmd.Root().GenBashCompletionV2(a.out, true)
			case "zsh":
				return cmd.Root().GenZshCompletion(a.out)
			case "fish":
				return cmd.Root().GenFishCompletion(a.out, true)
			}
			return usagef("there is completion for bash, zsh and fish, not for %q", args[0])
		},
	}
}
