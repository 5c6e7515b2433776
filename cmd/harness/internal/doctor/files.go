package doctor

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"harness/runtime/agent"
	"harness/runtime/launch"
	"harness/runtime/output"
	"harness/schema"
	"harness/spec"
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
		if h.PreRun != nil {
			// It may be what installs the other programs.
			look(h.Name, h.Name+"'s pre_run", h.PreRun[0], h.Workdir, env)
		} else {
			look(h.Name, h.Name, program(h), h.Workdir, env)
		}
		if h.Health != nil && h.Health.Argv != nil {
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
		if w.Enabled && w.Err == nil && len(w.Key) < schema.AdvisedSecretLength {
			e.add(Warn, "", fmt.Sprintf("the secret of webhook.%s is shorter than %d bytes", w.Name, schema.AdvisedSecretLength),
				"Make one with `openssl rand -hex 32`, and give it to the sender too.")
		}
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
