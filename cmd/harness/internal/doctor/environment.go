package doctor

import (
	"slices"
	"strings"

	"harness/cmd/harness/internal/service"
	"harness/runtime/launch"
)

// checkEnvironment finds what makes a command work in this shell and fail under the daemon.
func (e *exam) checkEnvironment() string {
	if e.daemon == nil {
		return ""
	}
	missing := slices.DeleteFunc(service.HeldVariables(), func(name string) bool { return !slices.Contains(e.daemon.EnvLacks, name) })
	for _, h := range e.declared() {
		if len(missing) == 0 {
			break
		}
		// Whoever gives a variable to one harness has chosen which of them get it.
		env, _ := launch.Environment(launch.Request{Harness: h.Harness, ReadFile: h.ReadFile})
		for _, entry := range env {
			given, _, _ := strings.Cut(entry, "=")
			missing = slices.DeleteFunc(missing, func(name string) bool { return name == given })
		}
	}
	if len(missing) > 0 {
		e.add(Warn, "", "this shell has "+strings.Join(missing, ", ")+" and the daemon has not, so a connection that works here may fail in a harness",
			"Set each in the env or env_file of the harnesses that need it, or start the daemon from this shell.")
	}
	return ""
}
