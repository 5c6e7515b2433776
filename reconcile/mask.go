package reconcile

import (
	"os"
	"slices"

	"harness/runtime/launch"
	"harness/runtime/output"
	"harness/spec"
)

// Masker hides the secrets, and whatever the logs of these harnesses would. A nil one is passed over.
func Masker(secrets []string, defs ...*spec.Harness) *output.Masker {
	env := os.Environ()
	for _, def := range defs {
		if def == nil {
			continue
		}
		for name, value := range def.Env {
			env = append(env, name+"="+value)
		}
		// An env file that cannot be read has given no secret to hide.
		own, _ := launch.Environment(launch.Request{Harness: def.Harness, ReadFile: def.ReadFile})
		env = append(env, own...)
	}
	return output.NewMasker(slices.Concat(secrets, output.SecretsOf(env)))
}
