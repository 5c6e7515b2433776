package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/reconcile"
	"harness/reconcile/plan"
	"harness/runtime/agent"
	"harness/runtime/launch"
	"harness/schema"
	"harness/schema/template"
	"harness/spec"
	"harness/status"
	"harness/status/runfiles"
	"harness/status/store"
)

func init() { register(renderCommand) }

// rendering is what a run would get, with secrets masked.
type rendering struct {
	Harness        string            `json:"harness"`
	Workdir        string            `json:"workdir"`
	PreRun         []string          `json:"pre_run,omitempty"`
	Argv           []string          `json:"argv"`
	SuccessCheck   []string          `json:"success_check,omitempty"`
	Prompt         string            `json:"prompt,omitempty"`
	PromptDelivery schema.Delivery   `json:"prompt_delivery,omitempty"`
	Untrusted      []template.Fenced `json:"untrusted,omitempty"`
}

func renderCommand(a *app) *cobra.Command {
	var eventFile string
	cmd := &cobra.Command{
		Use:   "render NAME",
		Short: "Show the arguments and the prompt that a run would get",
		Long: `Show the arguments and the prompt that a run would get, with secrets masked.
It needs no daemon and starts nothing. A job is shown as its next run: fired by
the event if there is one, else by its schedule, else by hand.`,
		Example: `  harness render nightly
  harness render review --event ~/.local/state/harness/jobs/review/7.event.json`,
		Args:              needs("NAME"),
		ValidArgsFunction: a.completeName,
		RunE: func(_ *cobra.Command, args []string) error {
			config := spec.Load(a.places.SpecOptions(), nil)
			h, err := a.inForce(config, args[0])
			if err != nil {
				return err
			}
			request, err := a.nextRequest(config, h, eventFile)
			if err != nil {
				return err
			}
			command, err := launch.Render(request)
			if eventFile == "" && errors.Is(err, schema.ErrUnresolved) && len(h.Triggers) > 0 {
				return fmt.Errorf("%w, or render it with --event FILE", err)
			}
			if err != nil {
				return err
			}
			mask := reconcile.Masker(config)
			r := rendering{
				Harness: h.Name, Workdir: mask.String(command.Dir),
				PreRun: mask.Args(command.PreRun), Argv: mask.Args(command.Argv), SuccessCheck: mask.Args(command.SuccessCheck),
				Prompt: mask.String(command.Prompt), PromptDelivery: h.PromptDelivery, Untrusted: command.Fenced,
			}
			if i := slices.Index(command.Argv, command.Prompt); i >= 0 {
				r.Argv[i] = r.Prompt // what a prompt says about options is prose
			}
			return a.show(r, func() { a.printRendering(r) })
		},
	}
	cmd.Flags().StringVar(&eventFile, "event", "", "render with the event in `FILE`")
	return cmd
}

// inForce finds a definition with no daemon, and says so when it is not the one last saved.
func (a *app) inForce(config *spec.Snapshot, name string) (*spec.Harness, error) {
	h := cmp.Or(config.Harnesses[a.currentProject()+"/"+name], config.Harnesses[name])
	switch {
	case h == nil && len(config.Errors) > 0:
		return nil, fmt.Errorf("no harness %q is in force, and the config has errors:\n%w", name, joinProblems(config.Errors))
	case h == nil:
		advice := schema.Suggest(name, slices.Sorted(maps.Keys(config.Harnesses)), "see `harness list`")
		return nil, fmt.Errorf("no harness %q; %s", name, advice)
	case config.Rejected[h.File]:
		a.errs.Printf("%v %s has errors, so this is its last good version; see `harness check`\n", text.Warn.Of("warning:"), a.places.Short(h.File))
	case h.Waiting:
		a.errs.Printf("%v a change to %s waits for `harness up`, so this is the accepted version\n", text.Warn.Of("warning:"), a.places.Short(h.File))
	}
	return h, nil
}

func joinProblems(problems []schema.Problem) error {
	errs := make([]error, len(problems))
	for i, p := range problems {
		errs[i] = p
	}
	return errors.Join(errs...)
}

// nextRequest describes the spawn that would come next.
func (a *app) nextRequest(config *spec.Snapshot, h *spec.Harness, eventFile string) (launch.Request, error) {
	state := a.places.State
	_, priced := plan.PriceOf(config.Prices, h.Model)
	r := launch.Request{
		Harness:    agent.ToLaunch(h.Harness, priced),
		PackageDir: h.PackageDir,
		PromptFile: state.Prompt(h.Name),
		Environ:    os.Environ(),
		Now:        time.Now(),
		ReadFile:   h.ReadFile,
	}
	if !h.IsJob() {
		if eventFile != "" {
			return r, fmt.Errorf("harness %q is not a job, so it never gets an event; leave out --event", h.Name)
		}
		return r, nil
	}
	id, err := a.lastRunID(h.Name)
	if err != nil {
		return r, err
	}
	id++
	r.Run = &launch.Run{ID: id, Trigger: string(status.ByManual), ResultFile: state.RunResult(h.Name, id)}
	r.PromptFile = state.Run(h.Name, id, status.PromptFile)
	if h.Worktree {
		r.Workdir = state.Worktree(h.Name, id)
	}
	if eventFile == "" {
		if h.Schedule != nil {
			r.Run.Trigger = string(status.BySchedule)
		}
		return r, nil
	}
	file, err := openEvent(eventFile)
	if err != nil {
		return r, err
	}
	data, err := io.ReadAll(io.LimitReader(file, api.MaxBody))
	if err != nil {
		return r, err
	}
	r.Event, err = config.Replay(h, data)
	if err != nil {
		return r, fmt.Errorf("%s: %w", eventFile, err)
	}
	r.Run.Trigger = string(r.Event.Kind)
	r.Run.Source = r.Event.Source
	r.EventFile = state.Run(h.Name, id, status.EventFile)
	if !r.Event.Fires(h.Match, h.Exclude) {
		a.errs.Printf("%v this event would not fire %s, because of its match or exclude\n", text.Warn.Of("warning:"), h.Name)
	}
	return r, nil
}

func (a *app) lastRunID(name string) (int64, error) {
	last := runfiles.New(a.places.State).ListJob(name).HighestID
	runs, err := stored(a, func(r *store.Reader) ([]status.Record, error) { return r.Runs(name, 1) })
	if len(runs) > 0 {
		last = max(last, runs[0].RunID)
	}
	return last, err
}

func (a *app) printRendering(r rendering) {
	a.out.Printf("%v %s\n", text.Bold.Of("workdir"), r.Workdir)
	a.printArgv("pre_run", r.PreRun)
	a.printArgv("argv", r.Argv)
	a.printArgv("success_check", r.SuccessCheck)
	if r.Prompt != "" {
		a.out.Printf("%v (by %s)\n", text.Bold.Of("prompt"), string(cmp.Or(r.PromptDelivery, schema.DeliverArgv)))
		a.out.Lines("  ", strings.TrimRight(r.Prompt, "\r\n"))
	}
}

func (a *app) printArgv(key string, argv []string) {
	if len(argv) > 0 {
		a.out.Printf("%v\n", text.Bold.Of(key))
	}
	for i, arg := range argv {
		a.out.Printf("  %v %s\n", text.Dim.Of(fmt.Sprintf("[%d]", i)), strconv.Quote(arg))
	}
}
