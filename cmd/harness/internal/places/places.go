// Package places finds the config file, the state directory and the control socket.
package places

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"

	"harness/status"
)

// Places holds absolute paths. None of them need exist.
type Places struct {
	Config string
	Socket string
	Home   string
	State  status.Dir
	// SocketNamed is true when a flag or HARNESS_SOCKET chose the socket.
	SocketNamed bool
}

// Find resolves the places from the flags, which may be empty, and the environment.
func Find(configFlag, socketFlag string) (Places, error) {
	home, err := homeDir()
	if err != nil {
		return Places{}, err
	}
	p := Places{Home: home}
	p.State = status.Dir(filepath.Join(p.xdg("XDG_STATE_HOME", ".local/state"), "harness"))

	config := cmp.Or(configFlag, os.Getenv("HARNESS_CONFIG"), p.DefaultConfig())
	p.Config, err = p.abs(config)
	if err != nil {
		return Places{}, err
	}

	socket := cmp.Or(socketFlag, os.Getenv("HARNESS_SOCKET"))
	p.SocketNamed = socket != ""
	if dir := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(dir) {
		socket = cmp.Or(socket, filepath.Join(dir, "harness.sock"))
	}
	p.Socket, err = p.abs(cmp.Or(socket, p.State.Socket()))
	return p, err
}

// ClientSocket is the socket that a client dials: the one that was asked for,
// else the one that the daemon recorded, since cron and sudo have no XDG_RUNTIME_DIR.
func (p Places) ClientSocket() string {
	if p.SocketNamed {
		return p.Socket
	}
	recorded, _ := os.ReadFile(p.State.SocketNote())
	return cmp.Or(strings.TrimSpace(string(recorded)), p.Socket)
}

// DefaultConfig is the global file when none is named.
func (p Places) DefaultConfig() string {
	return filepath.Join(p.ConfigHome(), "harness", "harness.toml")
}

// ConfigHome is $XDG_CONFIG_HOME or its default.
func (p Places) ConfigHome() string { return p.xdg("XDG_CONFIG_HOME", ".config") }

// Short abbreviates the home directory in path to "~", for people to read.
func (p Places) Short(path string) string {
	if rest, ok := strings.CutPrefix(path, p.Home); ok && (rest == "" || rest[0] == '/') {
		return "~" + rest
	}
	return path
}

// xdg ignores a relative value, as the XDG specification asks.
func (p Places) xdg(variable, underHome string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(p.Home, underHome)
}

// abs also expands "~/", which a shell leaves alone in --config=~/x.
func (p Places) abs(path string) (string, error) {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(p.Home, rest)
	}
	return filepath.Abs(path)
}

func homeDir() (string, error) {
	if home := os.Getenv("HOME"); home != "" {
		return filepath.Abs(home)
	}
	me, err := user.Current()
	if err != nil {
		return "", fmt.Errorf("cannot find your home directory (%w); set HOME", err)
	}
	return me.HomeDir, nil
}

// Projects maps the name of each registered project to its root. A state.json
// that cannot be read has none: the daemon and doctor report on that file.
func (p Places) Projects() map[string]string {
	intent, err := status.ReadIntent(p.State)
	if err != nil {
		return nil
	}
	return intent.Projects
}

// Executable is this binary's path as it was called, so that a link which an
// upgrade repoints stays a link.
func Executable() (string, error) {
	actual, err := os.Executable()
	if err != nil {
		return "", err
	}
	if called, err := exec.LookPath(os.Args[0]); err == nil {
		a, _ := os.Stat(actual)
		b, _ := os.Stat(called)
		if os.SameFile(a, b) {
			return filepath.Abs(called)
		}
	}
	return actual, nil
}
