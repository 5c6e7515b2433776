package places

import (
	"harness/reconcile"
	"harness/spec"
	"harness/status"
)

// SpecOptions says where the configuration is, for the daemon and for clients that load it themselves.
func (p Places) SpecOptions() spec.Options {
	return spec.Options{
		Global:   p.Config,
		Home:     p.Home,
		LastGood: p.State.LastGood(),
		Packages: p.State.Packages(),
		Work:     p.State.Work(),
		Projects: p.Projects(),
		Mask:     func(s *spec.Snapshot) func(string) string { return reconcile.Masker(s).String },
		SetAside: func(path string) (string, error) { return status.SetAside(path) },
	}
}
