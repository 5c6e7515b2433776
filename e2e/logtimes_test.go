package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"harness/e2e/rig"
)

type logEntry struct {
	Harness string
	RunID   int `json:"run_id"`
	Time    time.Time
	Line    string
}

func logEntries(r *rig.Rig, args ...string) []logEntry {
	var doc struct{ Entries []logEntry }
	r.JSON(&doc, append([]string{"logs", "--timestamps"}, args...)...)
	return doc.Entries
}

// nextMillisecond returns a time, as --since takes it, that is after each line so far and not after any later one.
func nextMillisecond() string {
	at := time.Now().Truncate(time.Millisecond).Add(time.Millisecond)
	time.Sleep(time.Until(at))
	return at.Format(time.RFC3339Nano)
}

func wantLogs(t *testing.T, r *rig.Rig, want string, args ...string) {
	t.Helper()
	if got := r.OK(append([]string{"logs"}, args...)...); got != want {
		t.Errorf("logs %q:\n%s\nwant:\n%s", args, got, want)
	}
}

const sayingJobs = `
[harness.web]
harness = "command"
argv = ["echo", "web\t{{run.id}}"]
triggers = ["manual"]
keep_runs = 2

[harness.db]
harness = "command"
argv = ["echo", "db {{run.id}}"]
triggers = ["manual"]`

func TestLogsAreMergedByTime(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write(r.State+"/logs/web.log", "from 0.1.0\n")
	r.Start(sayingJobs)
	followLogs(t, r, "web", "db")
	r.WaitFile("followed", "from 0.1.0")
	var starts []string
	for i, name := range []string{"web", "db", "web", "db", "web"} {
		starts = append(starts, nextMillisecond())
		r.OK("trigger", name, "--wait")
		if i == 1 {
			r.OK("daemon", "restart")
		}
	}
	const last = "db  | db 2\nweb | web\t3\n"
	const all = "web | from 0.1.0\nweb | web\t1\ndb  | db 1\nweb | web\t2\n" + last
	if got := r.WaitFile("followed", last); got != all {
		t.Errorf("followed:\n%s", got)
	}
	r.Eventually("run 1 to be pruned with its times", func() bool {
		left, _ := filepath.Glob(r.State + "/jobs/web/1.*")
		return len(left) == 0
	})
	r.Stop()

	wantLogs(t, r, all, "db", "web")
	wantLogs(t, r, last, "web", "db", "--lines", "2")
	wantLogs(t, r, last, "web", "db", "--since", starts[3])
	wantLogs(t, r, "web\t2\nweb\t3\n", "web", "--since", starts[1])
	wantLogs(t, r, "web\t3\n", "web", "--since", "1h", "--lines", "1")
	wantLogs(t, r, "", "web", "--run", "2", "--since", starts[3])
	if got := r.Run("logs", "web", "--since", "1h"); strings.Contains(got.Stdout, "0.1.0") || !strings.Contains(got.Stderr, "without a time") {
		t.Errorf("lines with no time: %v", got)
	}
	if got := r.Read(r.State + "/logs/web.log"); got != "from 0.1.0\nweb\t1\nweb\t2\nweb\t3\n" {
		t.Errorf("the file is not plain lines: %q", got)
	}

	entries := logEntries(r, "web", "db")
	if len(entries) != 6 || !entries[0].Time.IsZero() || entries[2].Harness != "db" {
		t.Fatalf("as JSON: %v", entries)
	}
	for i, start := range starts {
		if at, _ := time.Parse(time.RFC3339, start); entries[i+1].Time.Before(at) || !entries[i].Time.Before(at) {
			t.Errorf("run %d began at %s, among %v", i+1, start, entries)
		}
	}
	lines := strings.Split(r.OK("logs", "web", "-t"), "\n")
	printed, line, _ := strings.Cut(lines[3], " ")
	if at, _ := time.Parse(time.RFC3339, printed); !at.Equal(entries[5].Time) || line != "web\t3" || !strings.HasPrefix(lines[0], "- ") {
		t.Errorf("with --timestamps: %q", lines)
	}
	wantLogs(t, r, "web\t3\n", "web", "--since", printed)

	for want, args := range map[string][]string{
		"--since takes": {"web", "--since", "lately"},
		"one NAME":      {"web", "db", "--run", "1"},
		"nobody":        {"web", "nobody"},
	} {
		if got := r.Run(append([]string{"logs"}, args...)...); got.Code == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("logs %q: %v", args, got)
		}
	}

	r.Start("[daemon]")
	r.Eventually("web to be removed", func() bool { return r.Run("rm", "web").Code == 0 })
	if left, _ := filepath.Glob(r.State + "/*/web*"); len(left) > 0 {
		t.Errorf("rm left %q", left)
	}
}

func TestStructuredRunsHaveTimesToo(t *testing.T) {
	t.Parallel()
	r := startStructuredScript(t, sayHello)
	r.OK("trigger", "agent", "--wait")
	followLogs(t, r, "agent", "once")
	r.WaitFile("followed", "agent#1 | Hello there\n")
	since := nextMillisecond()
	r.OK("trigger", "agent", "--wait")
	nextMillisecond()
	r.Run("start", "once")
	r.WaitState("once", "completed")
	nextMillisecond()
	r.OK("trigger", "agent", "--wait")
	r.WaitFile("followed", "agent#2 | Hello there\nonce    | Hello there\nagent#3 | Hello there\n")
	r.Stop()

	wantLogs(t, r, "==> run 2 <==\nHello there\n==> run 3 <==\nHello there\n", "agent", "--since", since)
	var runs []int
	for _, entry := range logEntries(r, "agent", "once", "--since", since) {
		runs = append(runs, entry.RunID)
	}
	if !slices.Equal(runs, []int{2, 0, 3}) {
		t.Errorf("the merged runs are %v", runs)
	}
	if raw := logEntries(r, "agent", "--run", "1", "--raw"); len(raw) != 3 || raw[1].Time.IsZero() || !strings.Contains(raw[1].Line, "assistant") {
		t.Errorf("raw: %v", raw)
	}
}

func TestAResidentsLogCanBeEmptied(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(`
[harness.app]
harness = "command"
argv = ["sh", "-c", "seq 1000; probe await=gate; echo after; exec probe hang"]
enabled = true`)
	log := r.State + "/logs/app.log"
	r.WaitFile(log, "1000\n")
	r.Check(os.Truncate(log, 0))
	since := nextMillisecond()
	r.Write("gate", "")
	if got := r.WaitFile(log, "after\n"); got != "after\n" {
		t.Errorf("the log has %d bytes", len(got))
	}
	wantLogs(t, r, "after\n", "app", "--since", since)
}
