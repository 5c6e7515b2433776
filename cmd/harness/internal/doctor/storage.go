package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"harness/cmd/harness/internal/text"
	"harness/schema"
	"harness/status"
	"harness/status/store"
)

func (e *exam) checkStorage() string {
	dir := e.places.State
	short := e.places.Short(string(dir))
	if e.daemon != nil && e.daemon.StorageError != "" {
		e.add(Fail, "", "the daemon cannot write: "+e.daemon.StorageError,
			"Free some space for "+short+", or make it writable; firings are refused until then.")
	}
	if e.daemon != nil && e.daemon.StorageWarning != "" {
		e.add(Warn, "", e.daemon.StorageWarning,
			"Raise max_state_size or lower log_max_size under [daemon], retry the unhandled events, or clear out work/ and worktrees/ in "+short+".")
	}
	for _, incident := range dir.Incidents() {
		e.add(Warn, "", incident.Text, "Once you have dealt with that, delete "+short+"/"+incident.File+".")
	}
	entries, _ := os.ReadDir(string(dir))
	for _, entry := range entries {
		name := entry.Name()
		if strings.Contains(name, ".damaged-") && !strings.HasSuffix(name, "-wal") && !strings.HasSuffix(name, "-shm") {
			e.add(Warn, "", "a damaged store was set aside as "+short+"/"+name, "Take from it what you need, then delete it.")
		}
	}
	_, intentErr := status.ReadIntent(dir)
	for _, err := range []error{intentErr, readRuns(dir)} {
		if errors.Is(err, schema.ErrNewer) {
			e.add(Fail, "", err.Error(), "Install that newer version again.")
		} else if err != nil {
			e.add(Fail, "", err.Error(), "Check its permissions. If it is damaged, the daemon sets it aside when it next starts.")
		}
	}

	free, err := freeSpace(string(dir))
	summary := humanize.IBytes(free) + " free for " + short
	const fix = "Free some space, or lower keep_runs, log_max_size and run_log_max_size."
	switch {
	case err != nil:
		e.add(Fail, "", fmt.Sprintf("%s: %v", short, err), "Set XDG_STATE_HOME to a place that you can write to.")
	case free < 32<<20:
		e.add(Fail, "", "only "+summary, fix)
	case free < 1<<30:
		e.add(Warn, "", "only "+summary, fix)
	}
	return summary
}

func readRuns(dir status.Dir) error {
	r, err := store.OpenReader(dir)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = r.Runs("", 1)
	return err
}

// freeSpace asks of the nearest directory that exists.
func freeSpace(dir string) (uint64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	if errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
		return freeSpace(filepath.Dir(dir))
	}
	return stat.Bavail * uint64(stat.Bsize), err
}

// checkEvents looks for events that were accepted and not dealt with, and for firings that were skipped unasked.
func (e *exam) checkEvents() string {
	for _, h := range e.harnesses {
		if s := h.Skipped; s != nil {
			message := fmt.Sprintf("%s has skipped or dropped %s; the latest was run %d at %s (%s)",
				h.Name, text.Count(s.Count, "firing"), s.RunID, text.Clock(s.At, time.Now()), s.Reason)
			e.add(Warn, h.Name, message, skipFixes[s.Reason]+" This row goes when you edit the job, or after a week.")
		}
	}
	r, err := store.OpenReader(e.places.State)
	if err != nil {
		return "" // checkStorage reports that
	}
	defer r.Close()
	counts, _ := r.CountUnhandled()
	for _, c := range counts {
		fix := "Run `harness retry " + c.Harness + " --failed` once the cause is mended."
		if def := e.config.Harnesses[c.Harness]; def == nil || !def.IsJob() {
			fix = "Give them to another job with `harness retry NEW --from " + c.Harness + "`, or drop them with `harness rm " + c.Harness + "`."
		}
		e.add(Warn, c.Harness, fmt.Sprintf("%s has %s that no run has dealt with", c.Harness, text.Count(c.Runs, "event")), fix)
	}
	return ""
}

var skipFixes = map[status.Reason]string{
	status.ReasonQueueFull:  "Raise max_queue or max_parallel, and have the sender deliver them again.",
	status.ReasonUnresolved: "Keep such events out with match, or make the placeholder optional with a ?.",
	status.ReasonExpired:    "Retry failed runs within 30 days, or raise max_queue, which bounds how many are kept.",
}
