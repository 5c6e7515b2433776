package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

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

const defaultLogLines = 200

func init() { register(logsCommand) }

func logsCommand(a *app) *cobra.Command {
	var run int64
	v := &logView{app: a}
	cmd := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print what a harness or one of its runs wrote",
		Long: `Print what a harness or one of its runs wrote, without escapes and with credentials masked.
An agent's structured run is shown as its text, tool calls, errors and result; --raw
shows the JSON lines that it came from. No daemon is needed.`,
		Example: `  harness logs web --follow
  harness logs review --run 12
  harness logs review --run 12 --raw --lines 5`,
		Args:              needs("NAME"),
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			switch flags := cmd.Flags(); {
			case flags.Changed("run") && run < 1:
				return usagef("--run takes a run id, which starts at 1")
			case v.lines < -1:
				return usagef("--lines takes a count, or -1 for all")
			case run > 0 && !flags.Changed("lines"):
				v.lines = -1
			}
			v.name = a.resolve(ctx, args[0])
			if !filepath.IsLocal(v.name) {
				return fmt.Errorf("%q is not the name of a harness", v.name)
			}
			return v.print(ctx, run)
		},
	}
	cmd.Flags().Int64Var(&run, "run", 0, "print run `N` of a job, whole unless --lines is given")
	cmd.Flags().BoolVar(&v.raw, "raw", false, "print a structured run's JSON lines as they are stored")
	cmd.Flags().IntVarP(&v.lines, "lines", "n", defaultLogLines, "print the last `N` lines; -1 prints all")
	cmd.Flags().BoolVarP(&v.follow, "follow", "f", false, "go on printing; with --run, until the run ends")
	return cmd
}

// streamRun prints a run's output as it comes, from a queued run's start to its end, and returns its
// final record. A structured run is made readable for a terminal, and is raw for a program.
func (a *app) streamRun(ctx context.Context, name string, id int64) (status.Record, error) {
	v := &logView{app: a, name: name, lines: -1, follow: true, raw: a.out.Width == 0, out: a.out}
	return v.followRun(ctx, id)
}

// print chooses what to show, and wraps it for --json.
func (v *logView) print(ctx context.Context, run int64) error {
	show := func() error { return v.harnessLog(ctx) }
	if run > 0 {
		show = func() error { return v.oneRun(ctx, run) }
	}
	v.out = v.app.out
	if !v.json {
		return show()
	}
	lines := []string{}
	cutter := &output.LineCutter{Max: output.LineCap, Line: func(line []byte, _ int64) error {
		if v.follow {
			return v.app.out.JSONLine(map[string]string{"line": string(line)})
		}
		lines = append(lines, string(line))
		return nil
	}}
	v.out = &text.Printer{W: cutter}
	if err := errors.Join(show(), cutter.Flush()); err != nil || v.follow {
		return err
	}
	return v.app.out.JSON(struct {
		Harness string   `json:"harness"`
		RunID   int64    `json:"run_id,omitempty"`
		Lines   []string `json:"lines"`
	}{v.name, run, lines})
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
	log := v.places.State.Log(v.name)
	// The declaration is needed only if there is no log, or the log has JSON in it.
	declared := sync.OnceValues(func() (declaration, error) { return v.declaration(ctx) })
	runs, err := v.startedRuns()
	if err != nil {
		return err
	}
	runs = runs[max(0, len(runs)-1):]
	streams := len(runs) > 0 && v.has(runs[0], status.StreamFile)
	if _, err := os.Stat(log); err != nil && len(runs) == 0 {
		d, err := declared()
		if err != nil {
			return err
		}
		streams = d.structured && d.job
		if !v.follow {
			v.errs.Printf("%s has written nothing yet\n", v.name)
		}
	}
	if streams && !v.raw {
		return v.latestRuns(ctx, runs)
	}
	if streams {
		v.out.Printf("[harness] each run's stdout is in its stream file, not here: see `harness logs %s --run N --raw`\n", v.name)
	}
	form := v.plain()
	if !v.raw {
		form = v.mixed(func() bool {
			d, _ := declared() // one that is no longer declared is shown as it is stored
			return d.structured
		})
	}
	var forever chan struct{}
	if v.follow {
		forever = make(chan struct{})
	}
	return v.printFile(ctx, log, form, forever)
}

// latestRuns shows runs, and with --follow each one that starts after them.
func (v *logView) latestRuns(ctx context.Context, runs []int64) (err error) {
	for shown := int64(0); err == nil; runs, err = v.startedRuns() {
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

// startedRuns lists the runs that have output, from the names of their files.
func (v *logView) startedRuns() ([]int64, error) {
	entries, err := os.ReadDir(v.places.State.Job(v.name))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	var ids []int64
	for _, entry := range entries {
		if number, ok := strings.CutSuffix(entry.Name(), string(status.LogFile)); ok {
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
