package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/schema"
	"harness/spec/edit"
)

func init() { register(configCommand) }

// configEditor is what the subcommands that read and write a table share.
type configEditor struct {
	*app
	file string
}

func configCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Read and change the config from a script",
		Long: `Read and change a table in the file that declares it. A change is validated
before it is written, and every other byte of the file stays as it was.

NAME is a harness, or another table's header: webhook.ci, profile.work, daemon.
Write "[server]" if a harness is called server too.`,
		Example: "  harness config set web enabled true\n  harness config get web argv",
	}
	e := &configEditor{app: a}
	for _, sub := range []*cobra.Command{e.getCommand(), e.setCommand(), e.unsetCommand(), e.addCommand(), e.removeCommand()} {
		sub.Flags().StringVar(&e.file, "file", "", "use this config `FILE`: a drop-in, or a project's harness.toml")
		cmd.AddCommand(sub)
	}
	cmd.AddCommand(configSchemaCommand(a))
	return cmd
}

func (e *configEditor) getCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "get NAME [KEY]",
		Short: "Print a table, or the value of one key",
		Long: `Print a table, or the value of one key, as it is written: templates are not
rendered and nothing is masked. A string is printed bare. A key that is not
written gives its default, and fails if it has none.`,
		Example:           "  harness config get web\n  harness config get web env.PORT\n  harness config get web argv --json",
		Args:              needs("NAME", "[KEY]"),
		ValidArgsFunction: e.completeKey,
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := e.open(args[0])
			if err != nil {
				return err
			}
			if len(args) == 1 {
				return e.show(edit.With(t.Values), func() { e.out.Lines("", edit.FormatTable(t.Header, t.Values)) })
			}
			path, err := parseKey(args[1])
			if err != nil {
				return err
			}
			value := edit.Get(t.Values, path...)
			if value == nil {
				value = edit.Get(t.Effective(), path...)
			}
			if value == nil {
				return cmp.Or(t.CheckKey(path[0]), fmt.Errorf("%s is not set in [%s]", edit.Key(path...), edit.Key(t.Header...)))
			}
			return e.show(value, func() { e.printValue(value) })
		},
	}
}

// printValue prints a string exactly on a pipe, and without control codes on a terminal.
func (e *configEditor) printValue(value any) {
	s, isString := value.(string)
	switch {
	case !isString:
		e.out.Printf("%s\n", edit.Format(value))
	case e.out.Width > 0:
		e.out.Lines("", s)
	default:
		_, _ = fmt.Fprintln(e.out, s) // kept in e.out.Err
	}
}

func (e *configEditor) setCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "set NAME KEY VALUE [KEY VALUE]...",
		Short: "Set keys of a table",
		Long: `Set keys of a table. Keys that only make sense together go in one command.

A string is taken as it is, with no TOML quotes. A list or a table is written as
in TOML, and a single word is a list of one. Put -- before a value that starts
with a dash.`,
		Example: `  harness config set web description "The dev server"
  harness config set web argv '["npm", "run", "dev"]'
  harness config set web env.PORT 8080
  harness config set nightly schedule @daily catch_up true
  harness config set daemon max_parallel 4`,
		Args:              needs("NAME", "KEY", "VALUE..."),
		ValidArgsFunction: e.completeKey,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args)%2 == 0 {
				return usagef("missing the VALUE of %q; quote a value that has blanks", args[len(args)-1])
			}
			t, err := e.open(args[0])
			if err != nil {
				return err
			}
			changes, err := parseChanges(t, args[1:])
			if err != nil {
				return err
			}
			return e.save(cmd.Context(), t, "changed", changes...)
		},
	}
}

func (e *configEditor) unsetCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "unset NAME KEY...",
		Short:             "Take keys out of a table",
		Example:           "  harness config unset nightly timeout\n  harness config unset web env.PORT",
		Args:              needs("NAME", "KEY..."),
		ValidArgsFunction: e.completeKey,
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := e.open(args[0])
			if err != nil {
				return err
			}
			var changes []edit.Change
			for _, key := range args[1:] {
				path, err := parseKey(key)
				if err == nil && t.Values[path[0]] == nil {
					err = t.CheckKey(path[0])
				}
				if err != nil {
					return err
				}
				changes = append(changes, edit.Change{Path: path})
			}
			return e.save(cmd.Context(), t, "changed", changes...)
		},
	}
}

func (e *configEditor) addCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "add NAME [KEY=VALUE]... [-- PROGRAM [ARG]...]",
		Short: "Declare a new harness or other table",
		Long: `Declare a new harness or other table, at the end of the global file or of --file.

Values are as for "set". What follows -- is the argv of a command harness.`,
		Example: `  harness config add web enabled=true workdir=~/site -- python3 -m http.server --bind 127.0.0.1
  harness config add tidy harness=claude-code schedule=@daily workdir=~/src/shop prompt="Tidy the docs"
  harness config add profile.work harnesses='["web"]'`,
		Args: needs("NAME", "KEY=VALUE..."),
		RunE: func(cmd *cobra.Command, args []string) error {
			pairs, argv := args[1:], []string(nil)
			if dash := cmd.ArgsLenAtDash(); dash > 0 {
				pairs, argv = args[1:dash], args[dash:]
			}
			var words []string
			for _, pair := range pairs {
				key, value, ok := strings.Cut(pair, "=")
				if !ok {
					return usagef("%q is not KEY=VALUE; put -- before a program and its arguments", pair)
				}
				words = append(words, key, value)
			}
			t, err := edit.Create(e.places.SpecOptions(), args[0], e.absFile())
			if err != nil {
				return err
			}
			changes, err := parseChanges(t, words)
			if err != nil {
				return err
			}
			values := schema.Table{}
			if len(argv) > 0 {
				values["argv"] = argv
				if t.Section() == schema.SectionHarness {
					values["harness"] = string(schema.Command)
				}
			}
			return e.save(cmd.Context(), t, "added", edit.Change{Value: edit.With(values, changes...)})
		},
	}
}

func (e *configEditor) removeCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "remove NAME",
		Short:             "Take a harness or other table out of its file",
		Long:              `Take a harness or other table out of its file. Its runs and logs stay until "harness rm".`,
		Example:           "  harness config remove web",
		Args:              needs("NAME"),
		ValidArgsFunction: e.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := e.open(args[0])
			if err != nil {
				return err
			}
			return e.save(cmd.Context(), t, "removed", edit.Change{})
		},
	}
}

func (e *configEditor) absFile() string {
	if abs, err := filepath.Abs(e.file); err == nil && e.file != "" {
		return abs
	}
	return e.file
}

// open finds the table in the files, because the daemon does not know a table that it has rejected.
func (e *configEditor) open(name string) (*edit.Table, error) {
	o := e.places.SpecOptions()
	if project := e.currentProject(); project != "" && e.file == "" && !strings.ContainsAny(name, "/[") {
		if t, err := edit.Open(o, project+"/"+name, ""); !errors.Is(err, edit.ErrNotDeclared) {
			return t, err
		}
	}
	return edit.Open(o, name, e.absFile())
}

func parseKey(key string) ([]string, error) {
	path, err := edit.ParseKey(key)
	if err != nil {
		return nil, usageError{err}
	}
	return path, nil
}

// parseChanges takes keys and values in turn.
func parseChanges(t *edit.Table, words []string) (changes []edit.Change, err error) {
	for i := 0; i < len(words); i += 2 {
		var c edit.Change
		c.Path, err = parseKey(words[i])
		if err != nil {
			return nil, err
		}
		c.Value, err = edit.ParseValue(edit.TypeOf(t.Section(), c.Path), words[i+1])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", words[i], err)
		}
		changes = append(changes, c)
	}
	return changes, nil
}

func (e *configEditor) save(ctx context.Context, t *edit.Table, verb string, changes ...edit.Change) error {
	saved, err := t.Save(changes...)
	if err != nil {
		return err
	}
	for _, p := range saved.Warnings {
		e.errs.Printf("%v %s\n", text.Warn.Of("warning:"), e.places.Short(p.Error()))
	}
	if len(saved.Errors) > 0 {
		e.errs.Printf("%v the file will not apply until these older errors are mended:\n", text.Warn.Of("warning:"))
	}
	for _, p := range saved.Errors {
		e.errs.Printf("  %s\n", e.places.Short(p.Error()))
	}
	if err := applySaved(ctx, e.client, saved); err != nil {
		e.errs.Printf("%v %v\n", text.Warn.Of("warning:"), err)
	}
	if !saved.Changed {
		verb = "unchanged"
	}
	header := edit.Key(t.Header...)
	return e.show(struct {
		Table   string `json:"table"`
		File    string `json:"file"`
		Changed bool   `json:"changed"`
	}{header, saved.File, saved.Changed}, func() { e.out.Printf("[%s] %s in %s\n", header, verb, e.places.Short(saved.File)) })
}

// applySaved returns once a daemon that watches the file has applied the edit.
func applySaved(ctx context.Context, client *api.Client, saved edit.Saved) error {
	if !saved.Watched {
		return nil
	}
	if _, err := client.Reload(ctx, api.Reload{}); err != nil && !errors.Is(err, api.ErrNoDaemon) {
		return fmt.Errorf("the file is saved, but the daemon did not confirm it: %w", err)
	}
	return nil
}

// completeKey completes a harness and then its keys.
func (e *configEditor) completeKey(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return e.completeName(cmd, args, prefix)
	}
	first, _, _ := strings.Cut(args[0], ".")
	keys := schema.Keys(schema.Section(first))
	if keys == nil {
		keys = schema.Keys(schema.SectionHarness)
	}
	var names []string
	for _, k := range keys {
		names = append(names, cobra.CompletionWithDesc(k.Name, k.Help))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
