package launch

import (
	"fmt"
	"maps"
	"os/user"
	"slices"
	"strings"
	"sync"

	"harness/schema/envfile"
)

// fallbackPath serves a daemon that was started with no PATH at all.
const fallbackPath = "/usr/local/bin:/usr/bin:/bin"

// account is looked up only for a daemon that was started without HOME or USER.
// Agent CLIs take their absence for being logged out.
var account = sync.OnceValue(func() map[string]string {
	u, err := user.Current()
	if err != nil {
		return nil
	}
	return map[string]string{"HOME": u.HomeDir, "USER": u.Username}
})

// unattended keeps programs from opening a pager, an editor or a dialog, as they would on seeing a terminal.
var unattended = map[string]string{
	"PAGER": "cat", "GIT_PAGER": "cat", "GH_PAGER": "cat", "GLAB_PAGER": "cat", "MANPAGER": "cat", "PSQL_PAGER": "cat",
	"SYSTEMD_PAGER": "cat", "AWS_PAGER": "", "BAT_PAGER": "", "DELTA_PAGER": "cat",
	// A less or more that a script calls by name takes each end-of-file for a key that scrolls, and so exits at the end.
	"LESS": "-E -F -X -R -d", "MORE": "-e -n 9999",
	// Git then takes the message that it has prepared, as it does without a terminal.
	"GIT_EDITOR": "true", "EDITOR": "false", "VISUAL": "false",
	"DEBIAN_FRONTEND": "noninteractive",
}

// Environment returns the process's variables, sorted: the daemon's but for its session's marks, then those of an
// unattended run, then env_file, then env, then PWD and those of the run.
func Environment(r Request) ([]string, error) {
	env, err := r.environment()
	return env, Named(r.Harness.Name, err)
}

func (r *Request) environment() ([]string, error) {
	h := r.Harness
	vars := make(map[string]string, len(r.Environ)+len(h.Env)+8)
	vars["PATH"] = fallbackPath
	for _, entry := range r.Environ {
		if name, value, ok := strings.Cut(entry, "="); ok && !isSessionMark(name) {
			vars[name] = value
		}
	}
	if vars["VSCODE_GIT_ASKPASS_MAIN"] != "" {
		delete(vars, "GIT_ASKPASS") // it would ask in the editor's window
	}
	for _, name := range [...]string{"HOME", "USER"} {
		if vars[name] == "" && account() != nil {
			vars[name] = account()[name]
		}
	}
	// The terminal is ours, whatever kind the daemon was started from.
	if !r.IsTakeover {
		vars["TERM"] = "xterm-256color"
	}
	if h.IsUnattended() && !r.IsTakeover {
		maps.Copy(vars, unattended)
	}
	if h.EnvFile != "" {
		data, err := r.ReadFile(h.EnvFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read env_file %s: %w", h.EnvFile, withoutPath(err))
		}
		fromFile, err := envfile.Parse(data)
		if err != nil {
			return nil, fmt.Errorf("env_file %s: %w", h.EnvFile, err)
		}
		maps.Copy(vars, fromFile)
	}
	maps.Copy(vars, h.Env)
	for _, own := range [...][2]string{
		{"PWD", r.dir()},
		{"HARNESS_RUN_ID", r.Run.value("run.id")},
		{"HARNESS_RUN_TRIGGER", r.Run.value("run.trigger")},
		{"HARNESS_RUN_SOURCE", r.Run.value("run.source")},
		{"HARNESS_RESULT_FILE", r.Run.value("run.result_file")},
		{"HARNESS_EVENT_FILE", r.EventFile},
		{"HARNESS_PROMPT_FILE", r.promptFile()},
	} {
		if name, value := own[0], own[1]; value != "" {
			vars[name] = value
		} else {
			delete(vars, name)
		}
	}
	env := make([]string, 0, len(vars))
	for name, value := range vars {
		env = append(env, name+"="+value)
	}
	slices.Sort(env)
	return env, nil
}
