package rig

import (
	"path/filepath"
	"slices"
	"strings"
)

// Args returns what the probe was given after "--".
func (p Probe) Args() []string { return p.Argv[slices.Index(p.Argv, "--")+1:] }

// PutOnPath makes a script, kept in ~/stubs, the first program of its name for whatever the rig starts later.
func (r *Rig) PutOnPath(name, script string) {
	r.t.Helper()
	dir := filepath.Dir(r.Write("stubs/"+name, script))
	for i, pair := range r.Env {
		if path, ok := strings.CutPrefix(pair, "PATH="); ok && !strings.HasPrefix(path, dir+":") {
			r.Env[i] = "PATH=" + dir + ":" + path
		}
	}
}
