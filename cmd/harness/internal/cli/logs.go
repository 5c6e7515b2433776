package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/runtime/agent"
	"harness/runtime/output"
	"harness/schema"
	"harness/spec"
	"harness/status"
	"harness/status/store"
)

const (
	defaultLogLines = 200
	// modTimeLag is how far behind the clock a file's modification time may be.
	modTimeLag = 20 * time.Millisecond
)

func init() { register(logsCommand) }

func logsCommand(a *app) *cobra.Command {
	var o logOptions
	var run int64
	var since string
	cmd := &cobra.Command{
		Use:   "logs NAME...",
		Short: "Print what harnesses, or one run, wrote",
		Long: `Print what a harness or one of its runs wrote, without escapes and with credentials masked.
The lines of several harnesses are merged by time. An agent's structured run is shown as its
text, tool calls, errors and result; --raw shows the JSON lines that it came from. No daemon is needed.`,
		Example: `  harness logs web --follow
  harness logs web db --since 10m --timestamps
  harness logs review --run 12
  harness logs review --run 12 --raw --lines 5`,
		Args:              needs("NAME..."),
		ValidArgsFunction: a.completeNames,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			ctx, flags := cmd.Context(), cmd.Flags()
			switch {
			case flags.Changed("run") && run < 1:
				return usagef("--run takes a run id, which starts at 1")
			case run > 0 && len(args) > 1:
				return usagef("--run takes one NAME, since each job numbers its own runs")
			case o.lines < -1:
				return usagef("--lines takes a count, or -1 for all")
			case (run > 0 || flags.Changed("since")) && !flags.Changed("lines"):
				o.lines = -1
			}
			if flags.Changed("since") {
				if o.since, err = parseSince(since, time.Now()); err != nil {
					return err
				}
			}
			names, err := a.logNames(ctx, args)
			if err != nil {
				return err
			}
			if len(args) > 1 {
				return a.printMerged(ctx, names, o)
			}
			return (&logView{app: a, logOptions: o, name: names[0]}).print(ctx, run)
		},
	}
	cmd.Flags().Int64Var(&run, "run", 0, "print run `N` of a job, whole unless --lines is given")
	cmd.Flags().BoolVar(&o.raw, "raw", false, "print a structured run's JSON lines as they are stored")
	cmd.Flags().IntVarP(&o.lines, "lines", "n", defaultLogLines, "print the last `N` lines; -1 prints all")
	cmd.Flags().BoolVarP(&o.follow, "follow", "f", false, "go on printing; with --run, until the run ends")
	cmd.Flags().BoolVarP(&o.timestamps, "timestamps", "t", false, "start each line with the time at which it was logged")
	cmd.Flags().StringVar(&since, "since", "", "print the lines since `WHEN`, such as 10m, 14:30 or 2026-03-01; all unless --lines is given")
	return cmd
}

// logNames resolves names, and drops those that are repeated.
func (a *app) logNames(ctx context.Context, args []string) (names []string, err error) {
	for _, arg := range args {
		name := a.resolve(ctx, arg)
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%q is not the name of a harness", name)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// streamRun prints a run's output as it comes, from a queued run's start to its end, and returns its
// final record. A structured run is made readable for a terminal, and is raw for a program.
func (a *app) streamRun(ctx context.Context, name string, id int64) (status.Record, error) {
	v := &logView{app: a, name: name, logOptions: logOptions{lines: -1, follow: true, raw: a.out.Width == 0}, out: a.out}
	return v.followRun(ctx, id)
}

// print chooses what to show, and wraps it for --json and --timestamps.
func (v *logView) print(ctx context.Context, run int64) error {
	show := func() error { return v.harnessLog(ctx) }
	if run > 0 {
		show = func() error { return v.oneRun(ctx, run) }
	}
	v.out = v.app.out
	if !v.json && !v.timestamps {
		return show()
	}
	printer := v.newLinePrinter(v.logOptions)
	cutter := &output.LineCutter{Max: output.LineCap, Line: func(line []byte, _ int64) error {
		err := printer.print(logLine{Time: v.at, Line: string(line)})
		if err == nil && v.follow {
			err = printer.buf.Flush()
		}
		return err
	}}
	v.out = &text.Printer{W: cutter}
	if err := errors.Join(show(), cutter.Flush()); err != nil {
		return errors.Join(err, printer.buf.Flush())
	}
	return printer.finish(v.name, run)
}

func (v *logView) oneRun(ctx context.Context, id int64) error {
	runs, err := store.OpenReader(v.places.State)
	if err != nil {
		return err
	}
	defer runs.Close()
	record, err := runs.Run(v.name, id)
	if errors.Is(err, store.ErrNoRun) {
		return fmt.Errorf("%w; `harness runs %s` lists those that are kept", err, v.name)
	} else if err != nil {
		return err
	}
	if v.follow && !record.Finished() {
		_, err := v.followRun(ctx, id)
		return err
	}
	if record.OutputPruned {
		v.errs.Printf("the output of run %d of %s has been pruned, by keep_runs or max_state_size\n", id, v.name)
		return nil
	}
	if !v.started(id) {
		v.errs.Printf("run %d of %s has no output: it is %s\n", id, v.name, record.Word())
		return nil
	}
	return v.printRun(ctx, id, record.Finished(), nil)
}

// harnessLog shows the durable log, unless the harness is a job whose stdout is in its runs' streams.
func (v *logView) harnessLog(ctx context.Context) error {
	runs, err := v.runsWith(status.LogFile)
	if err != nil {
		return err
	}
	streams := len(runs) > 0 && v.has(runs[len(runs)-1], status.StreamFile)
	if v.isUnwritten() {
		d, err := v.declaration(ctx)
		if err != nil {
			return err
		}
		streams = d.structured && d.job
		if !v.follow {
			v.errs.Printf("%s has written nothing yet\n", v.name)
		}
	}
	if streams && !v.raw {
		return v.latestRuns(ctx, v.firstRuns(runs))
	}
	if streams {
		v.out.Printf("[harness] each run's stdout is in its stream file, not here: see `harness logs %s --run N --raw`\n", v.name)
	}
	var forever chan struct{}
	if v.follow {
		forever = make(chan struct{})
	}
	return v.printFile(ctx, v.places.State.Log(v.name), v.durableForm(ctx, v.out), forever)
}

// isUnwritten reports whether the harness has no log of any kind.
func (v *logView) isUnwritten() bool {
	if _, err := os.Stat(v.places.State.Log(v.name)); err == nil {
		return false
	}
	runs, _ := v.runsWith(status.LogFile) // the caller lists them too
	return len(runs) == 0
}

func (v *logView) durableForm(ctx context.Context, out io.Writer) logForm {
	if v.raw {
		return newPlainForm(out)
	}
	// The declaration is needed only if the log has JSON in it.
	return newMixedForm(out, sync.OnceValue(func() bool {
		d, _ := v.declaration(ctx) // one that is no longer declared is shown as it is stored
		return d.structured
	}))
}

// firstRuns picks the structured runs to start with: the latest, and with --since alone each that has written since.
func (v *logView) firstRuns(runs []int64) (picked []int64) {
	for i, id := range runs {
		if i == len(runs)-1 || !v.since.IsZero() && v.lines < 0 && v.wroteSince(id) {
			picked = append(picked, id)
		}
	}
	return picked
}

func (v *logView) wroteSince(id int64) bool {
	return slices.ContainsFunc([]status.RunFile{status.StreamFile, status.LogFile}, func(file status.RunFile) bool {
		info, err := os.Stat(v.places.State.Run(v.name, id, file))
		return err == nil && info.Size() > 0 && info.ModTime().Add(modTimeLag).After(v.since)
	})
}

// latestRuns shows runs, and with --follow each one that starts after them.
func (v *logView) latestRuns(ctx context.Context, runs []int64) (err error) {
	for shown := int64(0); err == nil; runs, err = v.runsWith(status.LogFile) {
		for _, id := range runs {
			if id > shown {
				v.header(fmt.Sprintf("run %d", id))
				if err := v.oneRun(ctx, id); err != nil {
					return err
				}
				shown, v.lines = id, -1
			}
		}
		if !v.follow {
			return nil
		}
		if err := pause(ctx, slowestPoll, nil); err != nil {
			return err
		}
	}
	return err
}

// runsWith lists the runs that have a file, in order.
func (v *logView) runsWith(file status.RunFile) ([]int64, error) {
	entries, err := os.ReadDir(v.places.State.Job(v.name))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	var ids []int64
	for _, entry := range entries {
		if number, ok := strings.CutSuffix(entry.Name(), string(file)); ok {
			if id, err := strconv.ParseInt(number, 10, 64); err == nil {
				ids = append(ids, id)
			}
		}
	}
	slices.Sort(ids)
	return ids, err
}

type declaration struct{ structured, job bool }

// declaration asks the daemon what a harness is, or without one the config.
func (v *logView) declaration(ctx context.Context) (declaration, error) {
	structured := func(kind schema.Kind) bool {
		adapter, ok := agent.For(kind)
		return ok && adapter.Structured
	}
	d, err := v.client.Describe(ctx, v.name)
	if !errors.Is(err, api.ErrNoDaemon) {
		return declaration{structured(d.Kind), d.Job}, err
	}
	h := spec.Load(v.places.SpecOptions(), nil).Harnesses[v.name]
	if h == nil {
		return declaration{}, fmt.Errorf("no harness is named %q, and there is no log of one", v.name)
	}
	return declaration{structured(h.Kind), h.IsJob()}, nil
}
