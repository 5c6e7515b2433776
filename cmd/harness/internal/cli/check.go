package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/schema"
	"harness/spec"
)

func init() { register(checkCommand) }

func checkCommand(a *app) *cobra.Command {
	var as string
	cmd := &cobra.Command{
		Use:        "check [FILE]",
		SuggestFor: []string{"validate", "lint"},
		Short:      "Validate the config, or one file",
		Long: `Validate the whole config, or one file, and report every error. No daemon is needed.

With --as, FILE is judged as if it stood at DEST, beside the other files as they are.
Only the errors that it has or causes fail the check, so one broken file does not
keep the repair of another from being deployed.`,
		Example: `  harness check
  harness check harness.toml
  harness check --as ~/.config/harness/harness_d/web.toml /tmp/draft`,
		Args: needs("[FILE]"),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 && as == "" {
				s := spec.Load(a.places.SpecOptions(), nil)
				return a.report(checkResult{Harnesses: len(s.Harnesses), Errors: s.Errors, Warnings: s.Warnings}, a.describeConfig(s))
			}
			overlay, err := readOverlay(as, args)
			if err != nil {
				return err
			}
			v, what := a.checkFile(overlay)
			return a.report(v, what)
		},
	}
	cmd.Flags().StringVar(&as, "as", "", "judge FILE as if it stood at `DEST`")
	return cmd
}

// checkResult is the output of check.
type checkResult struct {
	OK        bool             `json:"ok"`
	Harnesses int              `json:"harnesses"`
	Errors    []schema.Problem `json:"config_errors"`
	Warnings  []schema.Problem `json:"config_warnings"`
}

func (a *app) describeConfig(s *spec.Snapshot) string {
	if _, err := os.Stat(a.places.Config); err != nil && len(s.Harnesses)+len(s.Errors) == 0 {
		return "there is no " + a.places.Short(a.places.Config)
	}
	return "the config in " + a.places.Short(filepath.Dir(a.places.Config))
}

// readOverlay reads the FILE of `[--as DEST] FILE`.
func readOverlay(as string, args []string) (*spec.Overlay, error) {
	if len(args) == 0 {
		return nil, usagef("--as needs the FILE that would stand at %s", as)
	}
	read := spec.ReadFile // it does not matter who can write a draft
	if as == "" {
		as = args[0]
		read = spec.ReadTrusted
	}
	dest, err := filepath.Abs(as)
	if err != nil {
		return nil, err
	}
	content, err := read(args[0])
	return &spec.Overlay{As: dest, Content: content}, err
}

// checkFile checks one file, and says what kind of file it took it for. A file outside this user's
// config may belong to another user's, as when root deploys it.
func (a *app) checkFile(overlay *spec.Overlay) (v checkResult, what string) {
	o, dir := a.places.SpecOptions(), filepath.Dir(overlay.As)
	what = a.places.Short(overlay.As)
	if !spec.Reads(o, overlay.As) {
		o.LastGood, o.Projects = "", nil
		switch {
		case filepath.Base(dir) == spec.DefaultDropIns:
			o.Global = filepath.Join(filepath.Dir(dir), spec.ProjectFile)
			what += ", as a drop-in"
		case spec.IsProject(overlay.As, overlay.Content):
			p := spec.ReadProject(o, overlay.As, overlay.Content)
			return checkResult{Harnesses: len(p.Harnesses), Errors: p.Errors, Warnings: p.Warnings}, what + ", as a project"
		default:
			o.Global, what = overlay.As, what+", as a global file"
		}
	}
	s := spec.Load(o, overlay)
	elsewhere := func(p schema.Problem) bool { return !spec.SameFile(p.File, overlay.As) }
	v = checkResult{Errors: s.Errors, Warnings: slices.DeleteFunc(slices.Clone(s.Warnings), elsewhere)}
	if slices.ContainsFunc(s.Errors, elsewhere) {
		before := map[string]bool{}
		for _, p := range spec.Load(o, nil).Errors {
			before[p.File] = true
		}
		v.Errors = slices.DeleteFunc(slices.Clone(s.Errors), func(p schema.Problem) bool { return elsewhere(p) && before[p.File] })
	}
	for _, h := range s.Harnesses {
		if spec.SameFile(h.File, overlay.As) {
			v.Harnesses++
		}
	}
	return v, what
}

func (a *app) report(v checkResult, what string) error {
	v.OK = len(v.Errors) == 0
	v.Errors = api.OrEmpty(v.Errors)
	v.Warnings = api.OrEmpty(v.Warnings)
	err := a.show(v, func() {
		a.printProblems(v.Errors, v.Warnings)
		if v.OK {
			a.out.Printf("%v: %s (%s)\n", text.Good.Of("ok"), text.Count(v.Harnesses, "harness"), what)
		} else {
			a.errs.Printf("%v (%s)\n", text.Bad.Of(text.Count(len(v.Errors), "error")), what)
		}
	})
	if err == nil && !v.OK {
		return exitCode(exitFailure)
	}
	return err
}

// printProblems prints to stderr in the form that editors can jump to.
func (a *app) printProblems(errs, warnings []schema.Problem) {
	var page bytes.Buffer
	p := &text.Printer{W: &page, Color: a.errs.Color}
	for _, w := range warnings {
		w.Message = "warning: " + w.Message
		p.Printf("%v\n", text.Warn.Of(w.Error()))
	}
	for _, e := range errs {
		p.Printf("%s\n", e.Error())
	}
	_, _ = a.errs.Write(page.Bytes()) // there is nowhere else to report a failure
}
