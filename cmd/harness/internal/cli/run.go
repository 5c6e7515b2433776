package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/charmbracelet/x/term"
	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/schema"
	"harness/status"
)

func init() { register(runCommand) }

func runCommand(a *app) *cobra.Command {
	var name, workdir, prompt string
	var detach bool
	cmd := &cobra.Command{
		Use:   "run [flags] KIND-or-COMMAND [ARG...]",
		Short: "Start an agent or a command without saving it in a file",
		Long: `Start a scratchpad: a harness that is in no file. Its name is printed, and on a terminal
you are attached to it; Ctrl-] detaches and leaves it running. It lasts until
` + "`harness rm`" + ` or until the daemon stops.

The first word is an agent kind (claude stands for claude-code), generic, or else a
program, which is looked up in your PATH. Flags after that word are the program's.`,
		Example: `  harness run --workdir ~/src/shop claude
  harness run --workdir ~/src/shop --prompt "Fix the failing test" codex
  harness run --name site --workdir ~/site --detach python3 -m http.server --bind 127.0.0.1`,
		Args: needs("KIND-or-COMMAND..."),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := filepath.Abs(workdir)
			if err != nil {
				return err
			}
			def := scratchpad(args, dir, prompt, cmd.Flags().Changed("prompt"))
			h, err := a.client.AddScratchpad(cmd.Context(), api.Scratchpad{Name: name, Definition: def})
			if err != nil {
				return err
			}
			if err := a.show(h, func() { a.out.Printf("%s\n", h.Name) }); err != nil {
				return err
			}
			if h.LastExit != nil && h.LastExit.Error != "" {
				return fmt.Errorf("%s could not start: %s; `harness rm %[1]s` removes it", h.Name, h.LastExit.Error)
			}
			if detach || a.json || !term.IsTerminal(os.Stdin.Fd()) || !term.IsTerminal(os.Stdout.Fd()) {
				return nil
			}
			return a.join(cmd.Context(), h)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&name, "name", "", "call it `NAME` instead of a fresh name")
	flags.StringVar(&workdir, "workdir", ".", "run it in `DIR`")
	flags.BoolVarP(&detach, "detach", "d", false, "do not attach")
	flags.StringVar(&prompt, "prompt", "", "make it a one-shot with this `TEXT`; a command reads it on stdin unless an argument takes it")
	return cmd
}

// scratchpad turns a command line into a definition, which the daemon validates.
func scratchpad(words []string, workdir, prompt string, prompted bool) schema.Table {
	kind := schema.Kind(words[0])
	args := words[1:]
	argsKey := "args"
	switch {
	case kind == "claude":
		kind = "claude-code"
	case kind != schema.Generic && !slices.Contains(schema.AgentKinds, kind):
		kind, args, argsKey = schema.Command, words, "argv"
	}
	def := schema.Table{"harness": string(kind), "workdir": workdir}
	if path := os.Getenv("PATH"); path != "" {
		def["env"] = schema.Table{"PATH": path}
	}
	if prompted {
		def["prompt"] = prompt
		takes := func(placeholder string) bool {
			return slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "{{"+placeholder+"}}") })
		}
		switch {
		case kind.IsAgent():
			argsKey = "agent_args"
		case takes("prompt_file"):
			def["prompt_delivery"] = string(schema.DeliverFile)
		case kind == schema.Command && !takes("prompt"):
			def["prompt_delivery"] = string(schema.DeliverStdin)
		}
	}
	if len(args) > 0 {
		def[argsKey] = args
	}
	return def
}

// join attaches to h, or prints its output if it has already ended.
func (a *app) join(ctx context.Context, h status.Harness) error {
	err := a.attach(ctx, h.Name, api.AttachOptions{})
	if api.HasCode(err, api.CodeConflict) {
		return (&logView{app: a, name: h.Name, logOptions: logOptions{lines: -1}}).print(ctx, 0)
	}
	return err
}
