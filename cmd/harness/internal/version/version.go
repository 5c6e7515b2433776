// Package version says which build this is.
package version

import (
	"runtime/debug"
	"sync"
)

// release is set by the linker in a release build.
var release = "dev"

// Build identifies a binary. Commit is empty when it was built outside a repository.
type Build struct {
	Release string `json:"release"`
	Commit  string `json:"commit,omitempty"`
	// Modified is true when the tree had uncommitted changes.
	Modified bool `json:"modified,omitempty"`
}

// Current returns the running binary's Build.
var Current = sync.OnceValue(func() Build {
	b := Build{Release: release}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return b
	}
	for _, s := range info.Settings {
		switch s.Key {
		case "vcs.revision":
			b.Commit = s.Value
		case "vcs.modified":
			b.Modified = s.Value == "true"
		}
	}
	return b
})

// String is the release and its commit as one word, such as "0.1.0+3f2a9c1d7e4b".
func String() string {
	b := Current()
	s := b.Release
	if b.Commit != "" {
		s += "+" + b.Commit[:min(12, len(b.Commit))]
	}
	if b.Modified {
		s += ".modified"
	}
	return s
}
