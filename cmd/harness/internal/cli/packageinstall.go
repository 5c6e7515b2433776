package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/text"
	"harness/schema"
	"harness/spec"
	"harness/spec/edit"
	"harness/spec/pack"
)

type installer struct {
	*app
	source pack.Source
	as     string
	yes    bool
}

func packageInstallCommand(a *app) *cobra.Command {
	in := &installer{app: a}
	cmd := &cobra.Command{
		Use:   "install GIT_URL NAME",
		Short: "Copy a package at one commit, and pin it in the config",
		Long: `Show what the package in packages/NAME of a git repository would run, copy it at
one commit, and write a harness that pins it. If that harness already pins the
package, the pin moves and its other keys stay.`,
		Example: `  harness package install https://example.com/acme/agents.git review
  harness package install ../agents review --ref v1.2.0 --as shop-review --yes`,
		Args: needs("GIT_URL", "NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			in.source.URL = args[0]
			in.source.Name = args[1]
			in.as = cmp.Or(in.as, args[1])
			// Caught, so that an interrupt leaves no half-fetched folder.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return in.install(ctx)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&in.source.Ref, "ref", "", "take this branch, tag or commit `REF` (default HEAD)")
	flags.StringVar(&in.source.Stable, "stable", "", "the collection's `NAME` in the pin (default: the repository's)")
	flags.StringVar(&in.as, "as", "", "the harness's `NAME` (default: the package's)")
	flags.BoolVarP(&in.yes, "yes", "y", false, "do not ask")
	return cmd
}

func (in *installer) install(ctx context.Context) error {
	if err := schema.CheckName(in.as); err != nil {
		return usageError{err}
	}
	fetched, err := pack.Fetch(ctx, in.places.State.Packages(), in.source)
	if err != nil {
		return err
	}
	defer func() { _ = fetched.Close() }()
	table, err := in.table(fetched.Pin)
	if err != nil {
		return err
	}
	values, err := pinned(table, fetched)
	if err != nil {
		return err
	}
	if err := in.preview(fetched, table, values); err != nil {
		return err
	}
	if err := in.confirm(ctx); err != nil {
		return err
	}
	if err := fetched.Install(); err != nil {
		return err
	}
	return (&configEditor{app: in.app}).save(ctx, table, "pinned", edit.Change{Value: values})
}

// table opens the harness that already pins the package, or else a new one.
func (in *installer) table(pin schema.Pin) (*edit.Table, error) {
	name := "[harness." + in.as + "]"
	t, err := edit.Open(in.places.SpecOptions(), name, "")
	if errors.Is(err, edit.ErrNotDeclared) {
		return edit.Create(in.places.SpecOptions(), name, "")
	}
	if err != nil {
		return nil, err
	}
	if source, _ := t.Values["source"].(string); !pin.SamePackage(source) {
		return nil, fmt.Errorf("harness %q is already declared in %s, and is not %s/%s; choose another name with --as",
			in.as, t.Path, pin.Stable, pin.Name)
	}
	return t, nil
}

// pinned returns the table's values with the new pin. A package that needs run
// records is made a job that only `harness trigger` fires.
func pinned(t *edit.Table, fetched *pack.Fetched) (schema.Table, error) {
	ctx, name := t.Context, t.Header[1]
	ctx.ReadFile = spec.ReadNamed
	ctx.Package = func(string) (*schema.Package, error) { return fetched.Package, nil }
	values := edit.With(t.Values, edit.Change{Path: []string{"source"}, Value: fetched.Pin.String()})
	_, problems := schema.DecodeHarness(name, values, ctx)
	if problems == nil {
		return values, nil
	}
	values = edit.With(values, edit.Change{Path: []string{"triggers"}, Value: []string{"manual"}})
	if _, still := schema.DecodeHarness(name, values, ctx); still != nil || t.Values["triggers"] != nil {
		return nil, edit.Invalid(problems)
	}
	return values, nil
}

func (in *installer) preview(fetched *pack.Fetched, t *edit.Table, values schema.Table) error {
	out, p := in.out, fetched.Package
	if in.json {
		out = in.errs
	}
	out.Printf("%v %s\n", text.Bold.Of(strings.TrimSpace(p.Name+" "+p.Version)), p.Description)
	out.Printf("\n%v\n", text.Bold.Of("It runs, as you:"))
	var promptFile string
	for _, k := range schema.Keys(schema.SectionHarness) {
		value := p.Harness[k.Name]
		if path, ok := value.(string); ok && k.Type == schema.TypePath {
			promptFile, value = path, strings.TrimPrefix(path, p.Dir+"/")
		}
		if value != nil {
			out.Printf("  %s = %s\n", k.Name, text.Escaped(edit.Format(value)))
		}
	}
	if promptFile != "" {
		prompt, err := spec.ReadNamed(promptFile)
		if err != nil {
			return err
		}
		out.Printf("\n%v\n", text.Bold.Of("Its prompt:"))
		out.Lines("  ", text.Escaped(schema.PromptText(prompt)))
	}
	out.Printf("\n%v\n", text.Bold.Of("Its files:"))
	err := fs.WalkDir(os.DirFS(p.Dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			out.Printf("  %s\n", path)
		}
		return err
	})
	out.Printf("\n%v\n", text.Bold.Of("In "+in.places.Short(t.Path)+":"))
	out.Lines("  ", edit.FormatTable(t.Header, values))
	out.Printf("\n")
	if err == nil && !in.yes && canAsk() {
		out.Printf("To read the files first, see %s\n", in.places.Short(p.Dir))
	}
	return err
}

func (in *installer) confirm(ctx context.Context) error {
	if in.yes {
		return nil
	}
	if !canAsk() {
		return errors.New("nothing was installed, because there is no terminal to ask on; add --yes")
	}
	if !in.agrees(ctx, "Install it?") {
		return errors.New("nothing was installed")
	}
	return nil
}
