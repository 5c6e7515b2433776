package reconcile

import (
	"os"
	"slices"
	"strings"

	"harness/runtime/output"
	"harness/spec"
)

// Masker hides the secrets of this process's environment and of the snapshots.
func Masker(snapshots ...*spec.Snapshot) *output.Masker {
	return output.NewMasker(secretsOf(snapshots...))
}

// ReviewMasker is Masker for what a person is asked to agree to. It hides no secret that could be a
// command, since the author of a project can declare any text a secret.
func ReviewMasker(snapshots ...*spec.Snapshot) *output.Masker {
	couldBeCommand := func(secret string) bool { return strings.ContainsAny(secret, " \t\n;|&$`<>()") }
	return output.NewMasker(slices.DeleteFunc(secretsOf(snapshots...), couldBeCommand))
}

// Masker hides every secret that the daemon knows.
func (c *Controller) Masker() *output.Masker { return c.opts.Logs.Masker() }

func secretsOf(snapshots ...*spec.Snapshot) (secrets []string) {
	env := os.Environ()
	var commands [][]string
	for _, s := range snapshots {
		secrets = append(secrets, s.Secrets...)
		for _, h := range s.Harnesses {
			env = append(env, h.Variables()...)
			commands = append(commands, h.Argv, h.Args, h.AgentArgs, h.PreRun, h.SuccessCheck)
			if h.Health != nil {
				commands = append(commands, h.Health.Argv)
			}
		}
		for _, n := range s.Notifiers {
			env = appendVariables(env, n.Env)
			commands = append(commands, n.Argv)
		}
		for _, ch := range s.Channels {
			env = appendVariables(env, ch.Header)
			commands = append(commands, []string{ch.URL})
		}
	}
	for _, argv := range commands {
		secrets = append(secrets, output.SecretsOfArgs(argv)...)
	}
	return slices.Concat(secrets, output.SecretsOf(env))
}

func appendVariables(env []string, vars map[string]string) []string {
	for name, value := range vars {
		env = append(env, name+"="+value)
	}
	return env
}
