package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"harness/runtime/agent"
	"harness/runtime/launch"
	"harness/runtime/output"
	"harness/runtime/worktree"
	"harness/schema"
	"harness/spec"
	"harness/status"
	"harness/status/store"
)

// checkExecutables looks with the daemon's PATH, which under a service manager is often not the shell's.
func (e *exam) checkExecutables() string {
	environ, whose := os.Environ(), "this shell's"
	if e.daemon != nil {
		environ, whose = nil, "the daemon's"
		if e.daemon.Path != "" {
			environ = []string{"PATH=" + e.daemon.Path}
		}
	}
	found := map[string]bool{}
	look := func(harness, owner, program, dir string, env []string) {
		path, err := launch.LookPath(program, dir, env)
		if err == nil {
			found[path] = true
			return
		}
		problem, fix := splitAdvice(err)
		if here, err := launch.LookPath(program, dir, os.Environ()); err == nil {
			fix = "This shell finds it in " + e.places.Short(filepath.Dir(here)) + ". Add that to PATH in env, or stop the daemon and start it, or install its service, from this shell."
		}
		e.add(Fail, harness, owner+": "+problem, fix)
	}
	for _, h := range e.declared() {
		if _, err := os.Stat(h.Workdir); err != nil && filepath.Dir(h.Workdir) != e.places.State.Work() {
			e.add(Fail, h.Name, fmt.Sprintf("%s: workdir %s: %v", h.Name, e.places.Short(h.Workdir), errors.Unwrap(err)), "Create the directory, or correct workdir.")
		}
		env, err := launch.Environment(launch.Request{Harness: h.Harness, Environ: environ, ReadFile: h.ReadFile})
		if err != nil {
			e.add(Fail, h.Name, err.Error(), "Mend the file, or take env_file out.")
			continue
		}
		look(h.Name, h.Name, program(h), h.Workdir, env)
		if h.Health != nil {
			look(h.Name, h.Name+"'s health check", h.Health.Argv[0], h.Workdir, env)
		}
		if h.Worktree {
			look(h.Name, h.Name+"'s worktree", "git", h.Workdir, environ)
		}
	}
	for _, n := range byName(e.config.Notifiers) {
		if len(n.Argv) == 0 {
			continue
		}
		env := environ
		if path, ok := n.Env["PATH"]; ok {
			env = []string{"PATH=" + path}
		}
		look("", "notify."+n.Name, n.Argv[0], n.Dir, env)
	}
	return some(len(found), "program", " found with "+whose+" PATH")
}

// splitAdvice parts an error of the form "cause; likely fix".
func splitAdvice(err error) (problem, fix string) {
	message := err.Error()
	i := strings.LastIndex(message, "; ")
	if i < 0 || i+2 == len(message) {
		return message, "Install it, or correct its name."
	}
	return message[:i], strings.ToUpper(message[i+2:i+3]) + message[i+3:] + "."
}

func program(h *spec.Harness) string {
	if adapter, ok := agent.For(h.Kind); ok {
		return adapter.Executable
	}
	if h.Kind == schema.Generic {
		return "sh"
	}
	return h.Argv[0]
}

func (e *exam) checkSecrets() string {
	c := e.config
	files := map[string]string{c.Server.WebhookTLSKeyFile: "the TLS key", c.Server.MetricsTokenFile: "the metrics token"}
	for _, h := range e.declared() {
		files[h.EnvFile] = "the env_file of " + h.Name
		for _, name := range slices.Sorted(maps.Keys(h.Env)) {
			if len(output.SecretsOf([]string{name + "=" + h.Env[name]})) > 0 {
				files[h.File] = "which holds " + name
			}
		}
	}
	for _, w := range byName(c.Webhooks) {
		files[w.EnvFile] = "the env_file of webhook." + w.Name
	}
	for _, ch := range byName(c.Channels) {
		files[ch.EnvFile] = "the env_file of channel." + ch.Name
	}
	for _, n := range byName(c.Notifiers) {
		files[n.EnvFile] = "the env_file of notify." + n.Name
	}
	delete(files, "")
	for _, path := range slices.Sorted(maps.Keys(files)) {
		e.checkPrivate(path, files[path])
	}
	e.checkPrivate(string(e.places.State), "the state directory")
	return some(len(files), "secret file", ", which only you can read")
}

func (e *exam) checkPrivate(path, what string) {
	if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o066 != 0 {
		path = e.places.Short(path)
		e.add(Warn, "", fmt.Sprintf("%s, %s, is open to other users (mode %04o)", path, what, info.Mode().Perm()), "Run `chmod go= "+path+"`.")
	}
}

func (e *exam) checkStorage() string {
	dir := e.places.State
	short := e.places.Short(string(dir))
	if e.daemon != nil && e.daemon.StorageError != "" {
		e.add(Fail, "", "the daemon cannot write: "+e.daemon.StorageError, "Free some space for "+short+"; firings are refused until then.")
	}
	entries, _ := os.ReadDir(string(dir))
	for _, entry := range entries {
		if name := entry.Name(); strings.Contains(name, ".damaged-") && !strings.HasSuffix(name, "-wal") && !strings.HasSuffix(name, "-shm") {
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

func (e *exam) checkWorktrees() string {
	kept, err := worktree.Kept(e.places.State.Worktrees())
	if err != nil {
		e.add(Warn, "", "cannot look through the worktrees: "+err.Error(), "Check that git is installed, and the permissions of that path.")
	}
	for _, w := range kept {
		path := e.places.Short(w.Path)
		e.add(Warn, "", path+" is spared from pruning: "+w.Why, "Commit and push the work, or discard it with `git -C "+path+" worktree remove --force .`.")
	}
	return ""
}
