package runfiles

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"harness/status"
)

// Stat describes one file of a run, or returns nil if the run has no such file.
func (f *Files) Stat(run status.RunRef, file status.RunFile) fs.FileInfo {
	info, _ := os.Stat(f.path(run, file))
	return info
}

// Size returns the number of bytes in the files of a run.
func (f *Files) Size(run status.RunRef) (total int64) {
	for _, file := range status.RunFiles {
		if info := f.Stat(run, file); info != nil {
			total += info.Size()
		}
	}
	return total
}

// Remove removes all the files of a run.
func (f *Files) Remove(run status.RunRef) error { return f.remove(run, status.RunFiles) }

// RemoveEvent removes a run's event, and the input that goes with it.
func (f *Files) RemoveEvent(run status.RunRef) error { return f.remove(run, status.EventFiles) }

// RemoveOutput leaves an empty log, which after a loss of records shows that the run has started and that its id is taken.
func (f *Files) RemoveOutput(run status.RunRef) error {
	started := f.Stat(run, status.LogFile) != nil
	if err := f.remove(run, status.OutputFiles); err != nil || !started {
		return err
	}
	return os.WriteFile(f.path(run, status.LogFile), nil, 0o600)
}

func (f *Files) remove(run status.RunRef, files []status.RunFile) error {
	var errs []error
	for _, file := range files {
		if err := os.Remove(f.path(run, file)); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// Listing is what one job has on disk.
type Listing struct {
	// Runs holds the files of each run that has any.
	Runs map[int64][]status.RunFile
	// Staged holds the names of the files that belong to no run yet.
	Staged []string
	// HighestID is the highest run id that a file or a worktree has.
	HighestID int64
}

// Has reports whether a run has a file.
func (l Listing) Has(id int64, file status.RunFile) bool { return slices.Contains(l.Runs[id], file) }

// List returns the listing of each job that has a directory.
func (f *Files) List() map[string]Listing {
	listings := map[string]Listing{}
	for _, job := range names(f.dir.Jobs()) {
		listings[job] = f.ListJob(job)
	}
	return listings
}

// ListJob returns the listing of one job.
func (f *Files) ListJob(job string) Listing {
	l := Listing{Runs: map[int64][]status.RunFile{}}
	for _, name := range names(f.dir.Job(job)) {
		if strings.HasPrefix(name, stagedPrefix) {
			l.Staged = append(l.Staged, name)
		} else if id, file := parseName(name); id > 0 && slices.Contains(status.RunFiles, file) {
			l.Runs[id] = append(l.Runs[id], file)
			l.HighestID = max(l.HighestID, id)
		}
	}
	for _, name := range names(filepath.Join(f.dir.Worktrees(), job)) {
		id, _ := parseName(name)
		l.HighestID = max(l.HighestID, id)
	}
	return l
}

// parseName splits a name such as "12.log". The id is 0 if the name does not begin with one.
func parseName(name string) (id int64, file status.RunFile) {
	digits, _, _ := strings.Cut(name, ".")
	id, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return 0, ""
	}
	return id, status.RunFile(name[len(digits):])
}

// names lists a directory. One that is missing is empty.
func names(dir string) []string {
	d, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer d.Close()
	found, _ := d.Readdirnames(0)
	return found
}
