package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"harness/schema"
)

// Prepare renders the command, checks its workdir, finds the executable of its first step and
// writes the prompt file of a file delivery.
func Prepare(r Request) (*Command, error) {
	c, err := r.prepare()
	return c, Named(r.Harness.Name, err)
}

func (r *Request) prepare() (*Command, error) {
	c, err := r.render()
	if err != nil {
		return nil, err
	}
	if err := CheckWorkdir(c.Dir); err != nil {
		return nil, err
	}
	// A later step's program may be one that pre_run installs.
	first := c.Argv
	if c.PreRun != nil {
		first = c.PreRun
	}
	if c.Path, err = LookPath(first[0], c.Dir, c.Env); err != nil {
		return nil, err
	}
	if r.Harness.PromptDelivery == schema.DeliverFile {
		if err := writePrompt(r.PromptFile, c.Prompt); err != nil {
			return nil, fmt.Errorf("%w: %w", schema.ErrPromptDelivery, err)
		}
	}
	return c, nil
}

// CheckWorkdir says why a process could not start in dir. Exec would blame the executable.
func CheckWorkdir(dir string) error {
	if _, err := os.Stat(dir + "/."); err != nil {
		return fmt.Errorf("workdir %s: %w; %s", dir, withoutPath(err), pathFix(dir, "create the directory, or correct workdir"))
	}
	return nil
}

// writePrompt makes a new file, since the last child may have changed the old one's mode.
func writePrompt(path, prompt string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(path, []byte(prompt), 0o600)
}

// LookPath finds an executable for a process that starts in dir with env. A name
// with a slash starts at dir, and any other is looked for in env's PATH.
func LookPath(name, dir string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		_, err := exec.LookPath(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return "", fmt.Errorf("executable %s not found; %s", name, pathFix(name, "correct the path (a relative one starts at workdir)"))
		case err != nil:
			return "", fmt.Errorf("%s is not executable: %w; it must be a file with execute permission (chmod +x)", name, withoutPath(errors.Unwrap(err)))
		}
		return name, nil
	}
	var search string
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			search = value
		}
	}
	for _, folder := range filepath.SplitList(search) {
		// A stray colon must not let a file in a checkout stand in for a program.
		if folder == "" {
			continue
		}
		if !filepath.IsAbs(folder) {
			folder = filepath.Join(dir, folder)
		}
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return path, nil
		}
	}
	fix := "install it, give its full path, or set PATH in env"
	if strings.Contains(search, "$") {
		fix = "no variable is expanded in env or an env file, so write PATH out in full"
	}
	if strings.ContainsAny(name, " \t") {
		fix = "no shell splits it, so give the program and each argument an element of its own"
	}
	return "", fmt.Errorf("executable %q not found in PATH (%s); %s", name, search, fix)
}

// pathFix is the advice for a path that leads nowhere, which a shell habit may explain.
func pathFix(path, otherwise string) string {
	if strings.Contains(path, "$") {
		return "no variable is expanded in a path, so write it out, with ~ for your home"
	}
	return otherwise
}

// OversizedVariable names the variable that is longer than any argument, or returns "".
// If exec finds the command too long, that is the likely cause.
func (c *Command) OversizedVariable() string {
	byLength := func(a, b string) int { return len(a) - len(b) }
	longest := slices.MaxFunc(c.Env, byLength)
	if len(longest) < len(slices.MaxFunc(c.Argv, byLength)) {
		return ""
	}
	name, _, _ := strings.Cut(longest, "=")
	return name
}

// Explain adds the harness's name and the likely fix to an error from the command's exec.
func (c *Command) Explain(harness string, spawnErr error) error {
	var fix string
	switch {
	case errors.Is(spawnErr, syscall.E2BIG) && c.OversizedVariable() != "":
		fix = "the variable " + c.OversizedVariable() + " is too long; put its value in a file"
	case errors.Is(spawnErr, syscall.E2BIG):
		return Named(harness, fmt.Errorf(`%w: %w; pass a long prompt through harness = "command" with prompt_delivery = "file" or "stdin"`, schema.ErrPromptDelivery, spawnErr))
	case errors.Is(spawnErr, syscall.ENOEXEC):
		fix = "a script needs a first line such as #!/bin/sh, and a binary must be built for this machine"
	case errors.Is(spawnErr, syscall.ENOENT):
		fix = "if it is a script, check the interpreter in its #! line, and that the line does not end in CRLF"
	case errors.Is(spawnErr, syscall.EACCES):
		fix = "check the permissions of the executable, its interpreter and the workdir"
	case errors.Is(spawnErr, syscall.ETXTBSY):
		fix = "the executable is still being written"
	default:
		return Named(harness, spawnErr)
	}
	return Named(harness, fmt.Errorf("%w; %s", spawnErr, fix))
}

// withoutPath drops the operation and path from an error whose message gives its own.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
