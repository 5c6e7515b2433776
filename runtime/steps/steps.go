// Package steps runs a one-shot's pre_run, its process and its success_check, one after the other. It is a
// process of its own, so that all three share one terminal, environment and tree, and need no controller between them.
package steps

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"harness/runtime/keeper"
	"harness/runtime/launch"
	"harness/schema/result"
)

// Step names a step.
type Step string

// The steps, in order.
const (
	PreRun       Step = "pre_run"
	Process      Step = "process"
	SuccessCheck Step = "success_check"
)

// planVariable carries the Plan, and is not passed on to the steps.
const planVariable = "HARNESS_STEPS"

// exitCannotStart is what a shell exits with when it cannot find a program.
const exitCannotStart = 127

// Plan is what to run, apart from the process's own argv.
type Plan struct {
	PreRun       []string `json:"pre_run,omitempty"`
	SuccessCheck []string `json:"success_check,omitempty"`
	// Result is the path of the run's result file, and Report that at which to leave the Report. Both may be "".
	Result string `json:"result,omitempty"`
	Report string `json:"report,omitempty"`
	// Pipes says that standard output is the process's own stream, so the other steps print to standard error.
	Pipes bool `json:"pipes,omitempty"`
	// Prompted says that standard input holds the process's prompt, which the other steps must not read.
	Prompted bool              `json:"prompted,omitempty"`
	Stop     keeper.StopPolicy `json:"stop,omitzero"`
}

// Report says how the last step that was tried ended.
type Report struct {
	Step Step `json:"step"`
	// One of Code and Signal is set, or else Error says why the step could not start.
	Code   *int   `json:"code,omitempty"`
	Signal string `json:"signal,omitempty"`
	Error  string `json:"error,omitempty"`
}

// Succeeded reports whether the step exited 0.
func (r Report) Succeeded() bool { return r.Code != nil && *r.Code == 0 }

// Wrap returns a command that runs c between its steps. self is the argv that calls Run in this binary.
func Wrap(c keeper.Command, plan Plan, self []string) keeper.Command {
	plan.Pipes = c.Pipes
	plan.Prompted = c.Stdin != nil
	plan.Stop = c.Stop
	encoded, _ := json.Marshal(plan) // strings and booleans always encode
	c.Path = self[0]
	c.Argv = slices.Concat([]string{"harness"}, self[1:], c.Argv)
	c.Env = append(slices.Clip(c.Env), planVariable+"="+string(encoded))
	return c
}

// Heading is the line that precedes a step's output in the log.
func Heading(step Step) string { return result.NotePrefix + "running " + string(step) + "\n" }

// Run runs the steps until one fails or a stop is asked for, and returns the exit code of the last.
func Run(argv []string) (int, error) {
	var plan Plan
	if err := json.Unmarshal([]byte(os.Getenv(planVariable)), &plan); err != nil || len(argv) == 0 {
		return 0, errors.New("only the daemon runs the steps of a run")
	}
	if err := os.Unsetenv(planVariable); err != nil {
		return 0, err
	}
	r := sequence{Plan: plan, stops: make(chan os.Signal, 1)}
	// A Ctrl-C of someone who is attached reaches the step, whose exit then decides.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGQUIT)
	signal.Notify(r.stops, cmp.Or(unix.SignalNum(plan.Stop.Signal), syscall.SIGTERM))

	report := r.runAll(argv)
	if plan.Report != "" {
		encoded, _ := json.Marshal(report) // numbers and strings always encode
		if err := renameio.WriteFile(plan.Report, encoded, 0o600); err != nil {
			return 0, err
		}
	}
	switch {
	case report.Code != nil:
		return *report.Code, nil
	case report.Signal != "":
		return 128 + int(unix.SignalNum(report.Signal)), nil
	}
	return exitCannotStart, nil
}

type sequence struct {
	Plan
	stops   chan os.Signal
	stopped bool
}

func (s *sequence) runAll(argv []string) (last Report) {
	commands := map[Step][]string{PreRun: s.PreRun, Process: argv, SuccessCheck: s.SuccessCheck}
	for _, step := range []Step{PreRun, Process, SuccessCheck} {
		if commands[step] == nil {
			continue
		}
		if s.stopped || len(s.stops) > 0 {
			return Report{Step: step, Error: "the run was stopped first"}
		}
		if step == SuccessCheck && s.Result != "" {
			setResultAside(s.Result)
		}
		last = s.run(step, commands[step])
		if !last.Succeeded() {
			break
		}
	}
	return last
}

func (s *sequence) run(step Step, argv []string) Report {
	if step != Process || s.PreRun != nil {
		fmt.Fprint(os.Stderr, Heading(step))
	}
	cmd, err := s.start(step, argv)
	if err != nil {
		fmt.Fprintf(os.Stderr, "%scannot start: %v\n", result.NotePrefix, err)
		return Report{Step: step, Error: err.Error()}
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the status is in ProcessState
		close(exited)
	}()
	select {
	case sig := <-s.stops:
		s.stopped = true
		if s.Stop.MainOnly {
			_ = cmd.Process.Signal(sig) // it may have just exited
		}
		<-exited
	case <-exited:
	}
	if status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return Report{Step: step, Signal: cmp.Or(unix.SignalName(status.Signal()), strings.ToUpper(status.Signal().String()))}
	}
	return Report{Step: step, Code: new(cmd.ProcessState.ExitCode())}
}

// start looks the program up only now, because an earlier step may have made it.
func (s *sequence) start(step Step, argv []string) (*exec.Cmd, error) {
	path, err := launch.LookPath(argv[0], os.Getenv("PWD"), os.Environ())
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: path, Args: argv, Stdout: os.Stdout, Stderr: os.Stderr}
	if step == Process || !s.Prompted {
		cmd.Stdin = os.Stdin
	}
	if step != Process && s.Pipes {
		cmd.Stdout = os.Stderr
	}
	return cmd, cmd.Start()
}
