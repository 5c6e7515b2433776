package changes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"harness/runtime/git"
)

// repository runs git on one git directory.
type repository struct {
	env []string
	// dir is where git starts, and options come before its subcommand.
	dir     string
	options []string
}

// existing is for reading the refs and config of a repository that a run could write to.
// No command that reads a working file may be run on it, because that would run its filters.
func existing(env []string, gitDir string) repository {
	// With no protocol, a partial clone cannot run a transport to fetch a missing object.
	return repository{env: append(slices.Clip(env), "GIT_ALLOW_PROTOCOL="), options: []string{"--git-dir=" + gitDir}}
}

func (r repository) run(ctx context.Context, args ...string) (string, error) {
	return r.feed(ctx, nil, args...)
}

func (r repository) feed(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	return git.Client{Env: r.env, Stdin: stdin}.Run(ctx, r.dir, slices.Concat(r.options, args)...)
}

func (r repository) write(ctx context.Context, stdout io.Writer, args ...string) error {
	return git.Client{Env: r.env}.Write(ctx, stdout, r.dir, slices.Concat(r.options, args)...)
}

// each calls f with every entry of a command's output, which -z has made end in NUL.
func (r repository) each(ctx context.Context, f func(entry string), args ...string) error {
	return r.write(ctx, &entryWriter{each: f}, args...)
}

type entryWriter struct {
	each    func(string)
	partial string
}

func (w *entryWriter) Write(p []byte) (int, error) {
	entries := strings.Split(w.partial+string(p), "\x00")
	last := len(entries) - 1
	for _, entry := range entries[:last] {
		w.each(entry)
	}
	w.partial = entries[last]
	return len(p), nil
}

// resolve returns the id of an object, or "" if there is none.
func (r repository) resolve(ctx context.Context, name string) string {
	id, _ := r.run(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", name)
	return id
}

func lines(items []string) io.Reader { return strings.NewReader(strings.Join(items, "\n") + "\n") }

// location is where a tree's repository is.
type location struct {
	gitDir, commonDir, objectFormat string
}

// isWorktree is false for a clone, whose branches go when its tree does.
func (l location) isWorktree() bool { return l.gitDir != l.commonDir }

func (r repository) locate(ctx context.Context) (location, error) {
	out, err := r.run(ctx, "rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir", "--show-object-format")
	if err != nil {
		return location{}, err
	}
	fields := strings.Split(out, "\n")
	if len(fields) != 3 {
		return location{}, errors.New("git cannot say where the repository is; install git 2.39 or later")
	}
	return location{gitDir: fields[0], commonDir: fields[1], objectFormat: fields[2]}, nil
}

// borrowedSettings matches the settings that say how to read a working file. None of them names a program.
const borrowedSettings = `^core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|excludesfile)$`

// scratchSettings bound git's memory. Under sparseCheckout, git looks at each file that is there, even one marked skip-worktree.
var scratchSettings = []string{
	fmt.Sprint("core.bigFileThreshold=", maxFileInDiff), "core.packedGitWindowSize=16m", "core.packedGitLimit=64m",
	"pack.threads=1", "pack.windowMemory=64m", "core.compression=1", "core.safecrlf=false", "core.sparseCheckout=true",
	"user.name=Harness", "user.email=harness@localhost",
}

// newScratch makes a repository in parent that has the tree at dir, a copy of its index and the objects of source,
// but none of its config. So git finds no filter, hook or diff driver to run, and writes nothing outside parent.
func newScratch(ctx context.Context, source repository, at location, dir, parent string) (scratch repository, err error) {
	gitDir, err := os.MkdirTemp(parent, "git")
	if err != nil {
		return scratch, err
	}
	scratch.env = slices.DeleteFunc(slices.Clone(source.env), func(v string) bool { return strings.HasPrefix(v, "GIT_") })
	scratch.env = append(scratch.env, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	if _, err := scratch.run(ctx, "init", "--quiet", "--bare", "--template=", "--object-format="+at.objectFormat, gitDir); err != nil {
		return scratch, err
	}
	scratch.dir = dir
	scratch.options = []string{"--git-dir=" + gitDir, "--work-tree=" + dir}
	settings := slices.Clone(scratchSettings)
	_ = source.each(ctx, func(entry string) { // it fails when nothing matches
		settings = append(settings, strings.Replace(entry, "\n", "=", 1))
	}, "config", "-z", "--get-regexp", borrowedSettings)
	for _, setting := range settings {
		scratch.options = append(scratch.options, "-c", setting)
	}
	return scratch, errors.Join(
		os.WriteFile(filepath.Join(gitDir, "objects/info/alternates"), []byte(filepath.Join(at.commonDir, "objects")+"\n"), 0o600),
		os.Mkdir(filepath.Join(gitDir, "info"), 0o700),
		copyFiles(at.commonDir, gitDir, "info/exclude", "info/attributes", "shallow"),
		copyFiles(at.gitDir, gitDir, "index", "sharedindex.*"),
	)
}

func copyFiles(from, to string, patterns ...string) error {
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(from), pattern) // the patterns are well formed
		for _, name := range names {
			if err := copyFile(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyFile keeps the time of modification, by which git knows which entries of an index it can trust.
func copyFile(from, to string) error {
	source, err := os.OpenFile(from, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", from)
	}
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close(), os.Chtimes(to, info.ModTime(), info.ModTime()))
}
