// Package cli is the command line. A command is one file that calls register
// from init, prints through app.out, and returns its error for Main to show.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/places"
	"harness/cmd/harness/internal/text"
	"harness/cmd/harness/internal/version"
)

// The exit codes that every command shares.
const (
	exitFailure = 1
	exitUsage   = 2
)

// exitCode is the error of a command that has already printed its message.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// usageError is a mistake in the command line. Errors of cobra's Args and of flags count as such by themselves.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// app is what commands share. places and client are set once a RunE runs.
type app struct {
	places places.Places
	client *api.Client
	// out and errs are stdout and stderr.
	out, errs *text.Printer
	// json is --json, which every command has.
	json bool

	configFlag, socketFlag string
	// running is false until RunE starts. Any error before that is a usage error.
	running bool
}

var commands []func(*app) *cobra.Command

// register adds a top-level command. One named "dashboard" is also what no arguments run.
func register(build func(*app) *cobra.Command) { commands = append(commands, build) }

// Main runs a command line and returns its exit code.
func Main(args []string) int {
	a := &app{out: text.NewPrinter(os.Stdout), errs: text.NewPrinter(os.Stderr)}
	root := a.root()
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if err == nil {
		err = a.out.Err
	}
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	a.complain(err)
	if _, ok := errors.AsType[usageError](err); ok || !a.running {
		a.errs.Printf("Usage: %s\nSee `%s --help`.\n", cmd.UseLine(), cmd.CommandPath())
		return exitUsage
	}
	return exitFailure
}

// Commands returns the tree of commands, to be documented and not run.
func Commands() *cobra.Command { return new(app).root() }

// complain prints an error, which may have several lines.
func (a *app) complain(err error) {
	first, rest, _ := strings.Cut(strings.TrimSpace(err.Error()), "\n")
	if errors.Is(err, api.ErrNoDaemon) {
		first += " (nothing answers at " + a.places.Short(a.places.ClientSocket()) + ")"
		rest = "Start it with `harness daemon --detach`, or for good: `harness service install`."
	}
	a.errs.Printf("%v %s\n", text.Bad.Of("harness:"), first)
	a.errs.Lines("", rest)
}

// show prints v under --json, and otherwise calls human. A nil slice needs api.OrEmpty first.
func (a *app) show(v any, human func()) error {
	if a.json {
		return a.out.JSON(v)
	}
	human()
	return nil
}

// locate sets places and client from the flags and the environment.
func (a *app) locate() (err error) {
	a.places, err = places.Find(a.configFlag, a.socketFlag)
	if err == nil {
		a.client = api.NewClient(a.places.ClientSocket())
	}
	return err
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "harness",
		Short: "Keep coding agents and scripts running as your config says",
		Long: `Harness keeps coding agents and scripts running as your config says.

Edit ~/.config/harness/harness.toml and save: the daemon keeps residents up,
turns schedules and webhooks into runs, and records what happened.
With no command, harness opens the dashboard.`,
		Example: `  harness demo               # a tour that needs no config
  harness daemon --detach    # start the daemon
  harness list               # what is running, and why not`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.configFlag, "config", "", "read this global config `FILE` (or set HARNESS_CONFIG)")
	flags.StringVar(&a.socketFlag, "socket", "", "use the control socket at `PATH` (or set HARNESS_SOCKET)")
	flags.BoolVar(&a.json, "json", false, "print JSON")

	built := map[string]*cobra.Command{}
	for _, build := range commands {
		cmd := build(a)
		built[cmd.Name()] = cmd
	}
	if dashboard := built["dashboard"]; dashboard != nil {
		root.RunE = dashboard.RunE
	}
	addInGroups(root, built)
	a.fitHelp(root)
	a.prepare(root)
	root.SetHelpCommand(helpCommand(root))
	return root
}

// prepare makes every RunE of the tree find the places first, and makes a
// command that only has subcommands refuse any other word.
func (a *app) prepare(cmd *cobra.Command) {
	run := cmd.RunE
	if run == nil {
		run = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	if cmd.HasSubCommands() && cmd.Args == nil {
		cmd.Args = noSuchCommand
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.running = true
		if err := a.locate(); err != nil {
			return err
		}
		return run(cmd, args)
	}
	for _, sub := range cmd.Commands() {
		a.prepare(sub)
	}
}

func noSuchCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if like := cmd.SuggestionsFor(args[0]); len(like) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %q?", args[0], like[0])
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// needs checks that a command has the arguments named, as in needs("NAME", "[RUN]")
// or needs("NAME..."), and says which one is missing.
func needs(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) && names[len(args)][0] != '[' {
			return fmt.Errorf("missing %s", strings.TrimSuffix(names[len(args)], "..."))
		}
		if len(args) > len(names) && (len(names) == 0 || !strings.Contains(names[len(names)-1], "...")) {
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		// An unset variable in a script must not widen a command to every harness.
		if len(args) > 0 && args[0] == "" {
			return fmt.Errorf("%s is empty", strings.Trim(names[0], "[.]"))
		}
		return nil
	}
}
