package local

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"harness/runtime/agent"
	"harness/runtime/runner"
	"harness/runtime/steps"
	"harness/schema/result"
)

// runInFlight is what must be known of a run to collect what it has left.
type runInFlight struct {
	Harness  string `json:"harness"`
	ID       int64  `json:"id"`
	HasSteps bool   `json:"has_steps,omitempty"`
	IsAgent  bool   `json:"is_agent,omitempty"`
}

func (r *Runner) reportPath(run *runInFlight) string {
	return r.Layout.RunResult(run.Harness, run.ID) + ".steps"
}

// collect reads what an ended run has left, keeps its answer, and adds the findings to its exit. The next
// controller does it again if this one ends before the release, so what the run wrote stays until then.
func (r *Runner) collect(c checkpoint, ending agent.Ending, exit *runner.Exit) {
	exit.Findings = runner.Findings{
		AgentFailed: ending.Failed, OverBudget: ending.OverBudget, NoWork: ending.NoWork, DeniedTools: ending.DeniedTools,
	}
	// A session on record is an offer to reply.
	if c.Run.IsAgent && c.Subject != nil && c.Subject.Kind.CanResume() {
		exit.Findings.Session = ending.Session
	}
	if c.Run.HasSteps {
		r.applyReport(c.Run, exit)
	}
	file, written, err := readResult(r.Layout.RunResult(c.Run.Harness, c.Run.ID))
	if err != nil {
		exit.Findings.BadResult = err.Error()
	}
	exit.Findings.Verdict = file.Verdict
	if written || c.Subject != nil || c.Run.HasSteps {
		if err := r.keepAnswer(c.Run, file, ending.Answer, exit.Findings); err != nil {
			r.Log.Error(err, "cannot keep a run's answer", "harness", c.Run.Harness, "run", c.Run.ID)
		}
	}
}

// applyReport gives an exit the code of the run's own process, and tells how any other step failed.
// Without a report, the exit is that of the step runner, which is 0 only if every step's was.
func (r *Runner) applyReport(run *runInFlight, exit *runner.Exit) {
	var report steps.Report
	data, err := steps.ReadUntrusted(r.reportPath(run))
	if err != nil || json.Unmarshal(data, &report) != nil {
		return
	}
	var failure string
	switch {
	case report.Error != "":
		failure = "could not start: " + r.Logs.Masker().String(report.Error)
	case report.Code == nil:
		failure = "was ended by " + report.Signal
	case *report.Code != 0:
		failure = fmt.Sprint("exited with code ", *report.Code)
	}
	exit.Code = nil
	exit.Signal = ""
	switch report.Step {
	case steps.PreRun:
		exit.Findings.PreRunFailure = failure
	case steps.SuccessCheck:
		exit.Code = new(0)
		exit.Findings.CheckFailure = failure
	case steps.Process:
		exit.Code = report.Code
		exit.Signal = report.Signal
		if report.Error != "" {
			exit.Findings.StartFailure = failure
		}
	}
}

func readResult(path string) (file result.File, written bool, err error) {
	data, err := steps.ReadResult(path)
	if errors.Is(err, fs.ErrNotExist) {
		return file, false, nil
	}
	if err == nil {
		file, err = result.Parse(data)
	}
	return file, true, err
}

// keepAnswer writes the run's answer file, unless an earlier controller has.
func (r *Runner) keepAnswer(run *runInFlight, file result.File, finalMessage string, found runner.Findings) error {
	path := r.Layout.RunAnswer(run.Harness, run.ID)
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	answer := cmp.Or(file.Summary, finalMessage)
	isOutput := answer == "" && (!run.IsAgent || found.PreRunFailure != "")
	if isOutput {
		answer = r.endOfOutput(run, steps.Process)
	}
	mask := r.Logs.Masker().String
	answer = mask(answer)
	kept := result.Result{
		Answer:   strings.ToValidUTF8(answer[:min(len(answer), result.MaxSize)], "\uFFFD"),
		IsOutput: isOutput,
		Verdict:  file.Verdict,
		Title:    mask(file.Title),
	}
	if found.CheckFailure != "" {
		kept.CheckOutput = r.endOfOutput(run, steps.SuccessCheck)
	}
	for _, c := range file.Comments {
		kept.Comments = append(kept.Comments, result.Comment{Path: mask(c.Path), Line: c.Line, Body: mask(c.Body)})
	}
	data, _ := json.Marshal(kept) // numbers and strings always encode
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

// endOfOutput returns the end of what a run's process or its check printed, or "" if its log cannot be read.
func (r *Runner) endOfOutput(run *runInFlight, step steps.Step) string {
	log, err := os.OpenFile(r.Layout.RunLog(run.Harness, run.ID), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer log.Close()
	end, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return ""
	}
	var start int64
	switch whole := io.NewSectionReader(log, 0, end); {
	case step == steps.SuccessCheck:
		_, start = processOutput(whole)
		start = min(start+int64(len(steps.Heading(step))), end)
	case run.HasSteps:
		start, end = processOutput(whole)
	}
	answer, _ := result.EndOfOutput(io.NewSectionReader(log, start, end-start), end-start)
	return answer
}

// processOutput finds the part of a log that lies between the headings of the steps.
func processOutput(log io.Reader) (start, end int64) {
	afterPreRun := []byte(steps.Heading(steps.Process))
	beforeCheck := []byte(steps.Heading(steps.SuccessCheck))
	for lines := bufio.NewReader(log); ; {
		line, err := lines.ReadSlice('\n')
		end += int64(len(line))
		switch {
		case bytes.HasSuffix(line, beforeCheck):
			return start, end - int64(len(beforeCheck))
		case bytes.HasSuffix(line, afterPreRun):
			start = end
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return start, end
		}
	}
}

// removeResult removes what a run wrote for collect, which is not masked.
func (r *Runner) removeResult(run *runInFlight) {
	_ = os.RemoveAll(r.Layout.RunResult(run.Harness, run.ID)) // the next controller tries again
	if run.HasSteps {
		_ = os.RemoveAll(r.reportPath(run))
		_ = os.RemoveAll(r.Layout.RunResult(run.Harness, run.ID) + steps.AsideSuffix)
	}
}

// removeStrayResults removes the result files of each job that has no run in flight.
func (r *Runner) removeStrayResults() {
	var held []string
	for _, c := range r.checkpoints {
		if c.Run != nil {
			held = append(held, filepath.Dir(r.Layout.RunResult(c.Run.Harness, c.Run.ID)))
		}
	}
	jobs, _ := os.ReadDir(r.Layout.Results()) // there is no directory until the first run
	for _, job := range jobs {
		if dir := filepath.Join(r.Layout.Results(), job.Name()); !slices.Contains(held, dir) {
			_ = os.RemoveAll(dir) // the next controller tries again
		}
	}
}
