// Package service has the user's service manager run the daemon at every login.
package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/google/renameio/v2"

	"harness/cmd/harness/internal/places"
)

// marker tells a file of ours from one that the user wrote.
const marker = "Written by `harness service`"

// Variable is one entry of the daemon's environment.
type Variable struct{ Name, Value string }

// Daemon says how the daemon is to be started.
type Daemon struct {
	Executable string
	Env        []Variable
	// Log is for a manager that keeps no log itself.
	Log string
}

// Here describes a daemon that finds what this process finds: the same places and
// the same PATH. It takes nothing else from the environment, which may hold secrets.
func Here(p places.Places) (Daemon, error) {
	executable, err := places.Executable()
	d := Daemon{Executable: executable, Log: p.State.DaemonLog(), Env: []Variable{{"HARNESS_CONFIG", p.Config}}}
	if p.SocketNamed {
		d.Env = append(d.Env, Variable{"HARNESS_SOCKET", p.Socket})
	}
	for _, name := range []string{"PATH", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "LANG", "TZ"} {
		if value := os.Getenv(name); value != "" {
			d.Env = append(d.Env, Variable{name, value})
		}
	}
	return d, err
}

// Manager is systemd or launchd, as one user has it.
type Manager struct {
	// Path is where the manager looks for the file.
	Path   string
	Render func(Daemon) (string, error)
	// Advice is what to know after an install.
	Advice string
	// Start has the manager start the daemon now.
	Start           step
	enable, disable step
}

// step is one thing that a manager is told to do.
type step func(context.Context) error

// Native names this system's manager.
func Native() string {
	if runtime.GOOS == "darwin" {
		return "launchd"
	}
	return "systemd"
}

// For returns the manager of that name.
func For(name string, p places.Places) (Manager, bool) {
	switch name {
	case "systemd":
		return systemd(p), true
	case "launchd":
		return launchd(p), true
	}
	return Manager{}, false
}

// Install writes the file and enables it for the next login.
func (m Manager) Install(ctx context.Context, d Daemon) error {
	if strings.Contains(d.Executable, "/go-build") {
		return errors.New("`go run` made this binary, and it will not last; " +
			"run `go install ./cmd/harness` and use that one")
	}
	content, err := m.Render(d)
	if err != nil {
		return err
	}
	if err := m.checkOurs(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// launchd does not make the directory of a log.
	if err := errors.Join(os.MkdirAll(filepath.Dir(m.Path), 0o755), os.MkdirAll(filepath.Dir(d.Log), 0o700)); err != nil {
		return err
	}
	if err := renameio.WriteFile(m.Path, []byte(content), 0o644); err != nil {
		return err
	}
	if err := m.enable(ctx); err != nil {
		return fmt.Errorf("wrote %s, but %w\nWhere there is no service manager, use `harness daemon --detach`", m.Path, err)
	}
	return nil
}

// Uninstall stops the service and removes the file. Without one it returns fs.ErrNotExist.
func (m Manager) Uninstall(ctx context.Context) error {
	if err := m.checkOurs(); err != nil {
		return err
	}
	disabled := m.disable(ctx)
	if err := os.Remove(m.Path); err != nil {
		return err
	}
	if disabled != nil {
		return fmt.Errorf("removed %s, but %w", m.Path, disabled)
	}
	return nil
}

func (m Manager) checkOurs() error {
	content, err := os.ReadFile(m.Path)
	if err == nil && !strings.Contains(string(content), marker) {
		return fmt.Errorf("%s was not written by harness; move it away first", m.Path)
	}
	return err
}

// commands returns the step that runs each command in turn.
func commands(all ...[]string) step {
	return func(ctx context.Context) error {
		for _, argv := range all {
			if _, err := run(ctx, argv...); err != nil {
				return err
			}
		}
		return nil
	}
}

func run(ctx context.Context, argv ...string) (output string, err error) {
	out, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("`%s` failed: %w: %s", strings.Join(argv, " "), err, strings.TrimSpace(string(out)))
	}
	return string(out), nil
}
