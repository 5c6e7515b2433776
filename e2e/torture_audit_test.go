package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"harness/e2e/rig"
)

// audit lets the work finish, and holds the daemon's records against what was acknowledged and what the children noted.
func (x *torture) audit() {
	x.auditRecords()
	x.auditTarget()
}

// auditTarget checks that the target has run once for each acknowledged event. One that it has
// not run for must still be there, with a record that says so, and a retry must run it.
func (x *torture) auditTarget() {
	x.awaitTarget()
	var records []rig.Record
	for _, job := range x.targets {
		records = append(records, x.r.Runs(job)...)
	}
	for _, rec := range records {
		if x.owed[rec.EventID] && !rec.Retried && rec.Outcome != "success" && rec.Outcome != "skipped" {
			x.r.OK("retry", x.target(), fmt.Sprint(rec.RunID), "--from", rec.Harness)
			x.retries++
		}
	}
	x.awaitTarget()
	if len(x.owed) > 0 {
		x.Fatalf("acknowledged, and neither run nor there to retry: %v; the records are %+v", x.owed, x.r.Runs(x.target()))
	}
	for ; len(x.targets) > 1; x.targets = x.targets[1:] {
		x.r.Run("rm", x.targets[0]) // one that had no run is gone already
	}
}

// awaitTarget waits until the target is at rest, and strikes what it has run for from what is owed.
func (x *torture) awaitTarget() {
	for _, job := range x.targets {
		x.awaitRuns(job)
	}
	for _, line := range linesOf(x.r, "target.ran") {
		event, fromEnvFile, _ := strings.Cut(line, " ")
		if !x.owed[event] || fromEnvFile != "yes" {
			x.Errorf("the target ran twice, for an event that was refused, or without its env file: %q", line)
		}
		delete(x.owed, event)
	}
	x.r.Write("target.ran", "")
}

func (x *torture) awaitRuns(job string) []rig.Record {
	return x.r.WaitRuns(job, "its runs to finish", func(all []rig.Record) bool {
		return !slices.ContainsFunc(all, func(rec rig.Record) bool { return !rec.Finished() })
	})
}

// auditRecords checks everything but the target, which may be paused meanwhile.
func (x *torture) auditRecords() {
	var acknowledged map[string]int
	x.r.Eventually("every delivery to be acknowledged", func() (ok bool) { acknowledged, ok = x.sender.take(); return ok })
	for event := range acknowledged {
		x.owed[event] = true
	}
	for _, rec := range x.auditJob("hook") {
		if run, ok := acknowledged[rec.EventID]; !ok || run != 0 && run != rec.RunID {
			x.Errorf("a second record, or not the run that was promised (%d): %+v", run, rec)
		}
		delete(acknowledged, rec.EventID)
	}
	if len(acknowledged) > 0 {
		x.Errorf("acknowledged and lost: %v", acknowledged)
	}
	for _, rec := range x.auditJob("cron") {
		if x.windows[rec.Window] || rec.Window.IsZero() {
			x.Errorf("a window was decided twice: %+v", rec)
		}
		x.windows[rec.Window] = true
	}
	x.outages = 0

	x.awaitSave()
	versions := linesOf(x.r, "versions")
	if slices.Contains(versions, "broken") || slices.Contains(versions, "half") {
		x.Errorf("a save that was never whole has run: %v", versions)
	}
	x.wantSteady()
	if x.r.Exists("doubles") {
		x.Errorf("two copies ran at once: %q", x.r.Read("doubles"))
	}
	if aside, _ := filepath.Glob(x.r.State + "/*.damaged-*"); len(aside) > 0 {
		x.Errorf("a store did not stay whole: %v", aside)
	}
	x.r.Eventually("no zombie to be left", func() bool { return zombiesUnder(x.keeper) == 0 })
}

func (x *torture) wantSteady() {
	if h := x.r.Get("steady"); h.PID != x.steady || !rig.Alive(x.steady) {
		x.Errorf("the resident had pid %d: %+v", x.steady, h)
	}
}

// auditJob checks the runs since the last audit, and returns the first of each firing.
func (x *torture) auditJob(job string) (firings []rig.Record) {
	records := x.awaitRuns(job)
	ran := map[int]string{}
	seen := map[int]bool{}
	for _, line := range linesOf(x.r, job+".ran") {
		number, event, _ := strings.Cut(line, " ")
		id, _ := strconv.Atoi(number)
		if seen[id] {
			x.Errorf("%s ran %d twice", job, id)
		}
		seen[id] = true
		if id > x.audited[job] {
			ran[id] = event
		}
	}
	interrupted := 0
	// requeued holds the runs that could not start, until the run that repeats each is found.
	requeued := map[int]bool{}
	slices.SortFunc(records, func(a, b rig.Record) int { return a.RunID - b.RunID })
	for _, rec := range records {
		event, began := ran[rec.RunID]
		delete(ran, rec.RunID)
		passedOver := job == "cron" && !began && (rec.Outcome == "skipped" || rec.Outcome == "missed")
		if rec.RunID <= x.audited[job] || passedOver {
			continue
		}
		x.audited[job] = rec.RunID
		if !requeued[rec.RetryOf] {
			firings = append(firings, rec)
		}
		delete(requeued, rec.RetryOf)
		switch {
		case !began && rec.Reason == "spawn_failed":
			requeued[rec.RunID] = true
		case began && job == "hook" && event != rec.EventID:
			x.Errorf("it ran with event %s: %+v", event, rec)
		case rec.Outcome == "interrupted":
			interrupted++
		case !began || rec.ExitCode == nil || *rec.ExitCode != rec.RunID%5:
			x.Errorf("it ran: %v, but its record is %+v", began, rec)
		}
	}
	for id := range ran {
		// The schedule goes on meanwhile.
		if job == "hook" || id < x.audited[job] {
			x.Errorf("%s ran %d, which has no record", job, id)
		}
	}
	if len(requeued) > 0 {
		x.Errorf("these runs of %s could not start, and were not queued again: %v", job, requeued)
	}
	if interrupted > x.outages {
		x.Errorf("%d runs of %s were interrupted by %d outages", interrupted, job, x.outages)
	}
	return firings
}

// footprint is what a process of the daemon holds. Only the controller tells its goroutines.
type footprint struct{ Descriptors, Threads, Goroutines, KiB int }

func (x *torture) footprints() map[string]footprint {
	measure := func(pid int) (f footprint) {
		fds, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		f.Descriptors = len(fds)
		for _, line := range linesOf(x.r, fmt.Sprintf("/proc/%d/status", pid)) {
			fmt.Sscanf(line, "Threads: %d", &f.Threads)
			fmt.Sscanf(line, "RssAnon: %d", &f.KiB)
		}
		return f
	}
	goroutines, err := strconv.Atoi(x.r.Metric("go_goroutines"))
	x.r.Check(err)
	controller := measure(x.r.Daemon().ControllerPID)
	controller.Goroutines = goroutines
	return map[string]footprint{"keeper": measure(x.keeper), "controller": controller}
}

// wantFlat leaves room for a run in flight, and for caches that fill once.
func (x *torture) wantFlat(process string, first footprint) {
	for deadline := time.Now().Add(rig.Patience); ; time.Sleep(100 * time.Millisecond) {
		now := x.footprints()[process]
		if now.Descriptors <= first.Descriptors+6 && now.Goroutines <= first.Goroutines+6 && now.Threads <= first.Threads+12 &&
			(rig.Race() || now.KiB <= first.KiB+first.KiB/2+6<<10) {
			x.Logf("  %s: %+v, then %+v", process, first, now)
			return
		}
		if time.Now().After(deadline) {
			x.Fatalf("the %s grew from %+v to %+v", process, first, now)
		}
	}
}

// statsMatching returns, for each stat file, the fields from the state on.
func statsMatching(pattern string) (stats [][]string) {
	files, _ := filepath.Glob(pattern)
	for _, file := range files {
		if stat, err := os.ReadFile(file); err == nil && len(stat) > 0 {
			stats = append(stats, strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])))
		}
	}
	return stats
}

// zombiesUnder counts those of a process and of its descendants.
func zombiesUnder(pid int) (n int) {
	for _, child := range childrenOfProcess(pid) {
		if stats := statsMatching(fmt.Sprintf("/proc/%d/stat", child)); len(stats) > 0 && stats[0][0] == "Z" {
			n++
		}
		n += zombiesUnder(child)
	}
	return n
}

func allThreadsStopped(pid int) bool {
	return !slices.ContainsFunc(statsMatching(fmt.Sprintf("/proc/%d/task/*/stat", pid)), func(stat []string) bool { return stat[0] != "T" })
}
