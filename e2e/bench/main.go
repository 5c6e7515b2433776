// Command bench runs Harness beside its peers and the machine's floors, and
// prints how they compare as a Markdown table. It drives the real binary and
// imports nothing of the product. It reads /proc, so it needs Linux.
//
//	go run ./e2e/bench
//	go run ./e2e/bench -only save,webhook -harness /path/to/another/harness
//
// Peers are found on PATH: supervisord, pm2, tmux and adnanh's webhook.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

type scenario struct {
	name, about string
	run         func(*lab, *table)
}

func scenarios() []scenario {
	return []scenario{
		{"fleet", "200 residents: cold start, list, crash, memory, idle CPU", fleet},
		{"save", "200 residents: a save that adds, edits or removes one", saves},
		{"output", "terminal output and a JSON stream, into their logs", outputRates},
		{"webhook", "signed deliveries until they have run: rate, latency, memory", webhooks},
		{"attach", "key to echo, the first screen", attach},
		{"dashboard", "1,000 harnesses: a key, idle CPU, the cost of linking it", dashboard},
		{"dropins", "10 and 1,000 drop-ins: a save, check", dropIns},
		{"transcripts", "10,000 old transcripts: a start, idle CPU", transcripts},
		{"report", "a day of 1,000 runs among 100,000 records: report, show, runs --for", reports},
		{"scale", "ten times the residents, schedules, records and log", scale},
	}
}

func main() {
	only := flag.String("only", "", "run only these `scenarios`, separated by commas")
	binary := flag.String("harness", "", "measure this `binary` and build none")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: go run ./e2e/bench [flags]")
		flag.PrintDefaults()
		fmt.Fprintln(os.Stderr, "Scenarios:")
		for _, s := range scenarios() {
			fmt.Fprintf(os.Stderr, "  %-12s %s\n", s.name, s.about)
		}
	}
	flag.Parse()
	chosen, err := choose(*only)
	if err == nil && flag.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		flag.Usage()
		os.Exit(2)
	}
	if err := run(chosen, *binary); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func choose(only string) ([]scenario, error) {
	all := scenarios()
	if only == "" {
		return all, nil
	}
	var chosen []scenario
	for name := range strings.SplitSeq(only, ",") {
		i := slices.IndexFunc(all, func(s scenario) bool { return s.name == strings.TrimSpace(name) })
		if i < 0 {
			return nil, fmt.Errorf("no scenario is named %q", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func run(chosen []scenario, binary string) error {
	if runtime.GOOS != "linux" {
		return errors.New("the measurements need Linux")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A socket's path must be short.
	dir, err := os.MkdirTemp("/tmp", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if binary == "" {
		binary = filepath.Join(dir, "harness")
		build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "harness/cmd/harness")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build harness: %w\n%s", err, out)
		}
	}
	binary, err = filepath.Abs(binary)
	if err != nil {
		return err
	}

	var results table
	var failures []error
	for _, s := range chosen {
		began := time.Now()
		root := &lab{ctx: ctx, harness: binary, dir: dir}
		if err := attempt(func() { root.within(func(l *lab) { s.run(l, &results) }) }); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
		}
		fmt.Fprintf(os.Stderr, "%s took %.0f s\n", s.name, time.Since(began).Seconds())
		if ctx.Err() != nil {
			break
		}
	}
	fmt.Printf("%s\n\n%s", machine(), &results)
	return errors.Join(failures...)
}
