// Package gitindex tells a change that git brought from one that a person
// typed: git moves a file's index entry when it writes the file.
package gitindex

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"harness/runtime/git"
	"harness/spec/disk"
)

// Timeout is how long git may take to answer.
const Timeout = 5 * time.Second

// ErrLocked says that git is at work. It writes files before its index, so the
// index tells nothing yet.
var ErrLocked = errors.New("git is changing the working tree (index.lock exists)")

// Entries maps a file or link to its index entries, which are "" if it has none.
type Entries = map[string]string

// Index is what git's index says of some files now.
type Index struct {
	Entries Entries
	// written holds the modification time that git noted for each.
	written map[string]time.Time
}

// Read returns the entries of the files at paths, of the links that lead to
// them, and of everything in earlier.
func Read(paths []string, earlier Entries) (Index, error) {
	entries := Entries{}
	for step := range earlier {
		entries[step] = ""
	}
	for _, path := range paths {
		for _, step := range disk.Steps(path) {
			entries[step] = ""
		}
	}
	trees := map[string][]string{}
	for step := range entries {
		if top := WorkTree(step); top != "" {
			trees[top] = append(trees[top], step)
		}
	}
	index := Index{Entries: entries, written: map[string]time.Time{}}
	for top, steps := range trees {
		if err := index.list(top, steps); err != nil {
			return Index{}, err
		}
	}
	return index, nil
}

// WorkTree returns the nearest directory above path that has a .git, or "".
func WorkTree(path string) string {
	for dir := filepath.Dir(path); dir != path; path, dir = dir, filepath.Dir(dir) {
		if IsRoot(dir) {
			return dir
		}
	}
	return ""
}

// IsRoot reports whether dir is the top of a checkout. It passes over an empty .git, as
// git does: a sandbox may leave one as a mount point.
func IsRoot(dir string) bool {
	dotGit := filepath.Join(dir, ".git")
	info, err := os.Stat(dotGit)
	if err == nil && info.IsDir() {
		_, err = os.Lstat(filepath.Join(dotGit, "HEAD"))
		return !errors.Is(err, fs.ErrNotExist)
	}
	return err == nil && info.Size() > 0
}

func (x Index) list(top string, steps []string) error {
	gitDir, err := run(top, nil, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return err
	}
	if _, err := os.Lstat(filepath.Join(gitDir, "index.lock")); err == nil {
		return ErrLocked
	}
	out, err := run(top, nil, append([]string{"ls-files", "--stage", "--debug", "-z", "--"}, steps...)...)
	if err != nil {
		return err
	}
	// Each entry is "MODE OBJECT STAGE<tab>NAME<nul>", then indented lines of file times.
	for out != "" {
		var head, line string
		head, out, _ = strings.Cut(out, "\x00")
		entry, name, _ := strings.Cut(head, "\t")
		step := filepath.Join(top, name)
		if _, asked := x.Entries[step]; asked {
			x.Entries[step] += entry
		}
		for strings.HasPrefix(out, " ") {
			line, out, _ = strings.Cut(out, "\n")
			var sec, nsec int64
			if _, err := fmt.Sscanf(line, "  mtime: %d:%d", &sec, &nsec); err == nil {
				x.written[step] = time.Unix(sec, nsec)
			}
		}
	}
	return nil
}

// Brought reports whether git has changed one of the accepted files: its entry
// has gone from earlier to anything but the accepted content, which is where
// `git add` takes it, or git has written the entry's own content over it.
func (x Index) Brought(earlier Entries, accepted map[string][]byte) (bool, error) {
	contents := map[string][]byte{}
	for path, content := range accepted {
		steps := disk.Steps(path)
		contents[steps[len(steps)-1]] = content
	}
	for step, was := range earlier {
		content, isFile := contents[step]
		if x.Entries[step] == was {
			if isFile && x.restored(step, content) {
				return true, nil
			}
			continue
		}
		// A conflict has several entries.
		fields := strings.Fields(x.Entries[step])
		if len(fields) != 3 || fields[2] != "0" || !isFile {
			return true, nil
		}
		// With --path, line ends and filters are applied as `git add` applies them.
		object, err := run(WorkTree(step), content, "hash-object", "--stdin", "--path", step)
		if err != nil || object != fields[1] {
			return true, err
		}
	}
	return false, nil
}

// restored reports whether a file is as git last saw it, and yet not as accepted.
func (x Index) restored(step string, accepted []byte) bool {
	info, err := os.Stat(step)
	if err != nil || !info.ModTime().Equal(x.written[step]) {
		return false
	}
	now, err := disk.ReadNow(step, int64(len(accepted)))
	return err != nil || !bytes.Equal(now, accepted)
}

func run(dir string, stdin []byte, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	client := git.Client{Env: os.Environ(), Stdin: bytes.NewReader(stdin)}
	return client.Run(ctx, dir, append([]string{"--literal-pathspecs"}, args...)...)
}
