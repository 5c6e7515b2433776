// Package spec is the desired state: it reads the global file, the drop-ins,
// projects and scratchpads, keeps the last good version of each, and publishes
// what they add up to as a Snapshot whenever one of them is saved.
package spec

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
	"weak"

	"harness/schema"
	"harness/spec/disk"
)

// Snapshot is everything that is in force at one moment. It is immutable, and
// an entry that did not change keeps its pointer in the next snapshot. A harness
// that has only moved gets a new one, with the same Digest.
type Snapshot struct {
	Daemon    schema.Daemon
	Server    schema.Server
	Harnesses map[string]*Harness
	Webhooks  map[string]*Webhook
	Channels  map[string]*Channel
	Notifiers map[string]*Notify
	Profiles  map[string]*schema.Profile
	Prices    map[string]schema.Price

	Errors   []schema.Problem
	Warnings []schema.Problem
	// Rejected holds the files whose latest version is not the one in force.
	Rejected map[string]bool
	// Secrets holds every source and notifier secret, for masking.
	Secrets []string

	// waiting holds the files of the projects whose changes are held.
	waiting map[string]bool
	// preview says that those changes are shown as if applied.
	preview bool
	// touched names the harnesses that may differ from those of previous.
	previous weak.Pointer[Snapshot]
	touched  []string
	index    sync.Once
	bound    map[string][]*Harness
}

// ChangedSince names the harnesses that are new, gone or other than in old, in
// order. From the snapshot just before, that costs the change and not the fleet.
func (s *Snapshot) ChangedSince(old *Snapshot) []string {
	names := slices.Clone(s.touched)
	if s.previous.Value() != old {
		names = slices.AppendSeq(slices.Collect(maps.Keys(s.Harnesses)), maps.Keys(old.Harnesses))
	}
	names = slices.DeleteFunc(names, func(name string) bool { return s.Harnesses[name] == old.Harnesses[name] })
	slices.Sort(names)
	return slices.Compact(names)
}

// Bound returns the harnesses that a source such as "webhook.ci" fires, in
// name order. The caller must not change the slice.
func (s *Snapshot) Bound(source string) []*Harness {
	s.index.Do(func() {
		s.bound = map[string][]*Harness{}
		for _, h := range s.Harnesses {
			for _, trigger := range h.Triggers {
				s.bound[trigger] = append(s.bound[trigger], h)
			}
		}
		for _, bound := range s.bound {
			slices.SortFunc(bound, func(a, b *Harness) int { return strings.Compare(a.Name, b.Name) })
		}
	})
	return s.bound[source]
}

// Harness is a definition in force, with where it came from.
type Harness struct {
	*schema.Harness
	// File is empty for a scratchpad.
	File       string
	Line       int
	Project    string
	Scratchpad bool
	PackageDir string
	// Digest stands for the whole definition by meaning, with the values of its env file.
	Digest string
	// ExecDigest stands for what a resident executes: argv, args, workdir and environment.
	ExecDigest string
	// Waiting says that a change which git brought waits for `harness up`.
	Waiting bool
	// FileGone says that the project waits and its file is missing.
	FileGone bool

	source   excerpt
	pkg      *schema.Package
	named    map[string]checksum
	accepted accepted
}

// ReadFile reads a prompt, template or env file for a spawn. For a project it
// gives the contents that were accepted, whatever is on disk.
func (h *Harness) ReadFile(name string) ([]byte, error) {
	if h.Project != "" {
		got := h.accepted.read(name)
		return got.data, got.err
	}
	// Some editors save by moving the old file away first.
	for range 5 {
		if data, err := disk.ReadFile(name, maxNamed); !errors.Is(err, fs.ErrNotExist) {
			return data, err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return disk.ReadFile(name, maxNamed)
}

// Origins says where the value of each key comes from: FILE:LINE, a package,
// a scratchpad's creator, or the default.
func (h *Harness) Origins() map[string]string {
	written := h.source.positions()
	origins := map[string]string{}
	for name := range h.Values() {
		at, own := written[pathID([]string{string(schema.SectionHarness), path.Base(h.Name), name})]
		switch {
		case own && h.Scratchpad:
			origins[name] = "scratchpad"
		case own:
			origins[name] = fmt.Sprintf("%s:%d", h.File, at.line)
		case h.pkg != nil && (h.pkg.Harness[name] != nil || name == "description"):
			origins[name] = "package " + h.Source
		default:
			origins[name] = "default"
		}
	}
	return origins
}

// Webhook is a webhook source with its secret resolved.
type Webhook struct {
	*schema.Webhook
	Key string
	// Err says why a restored definition's secret could not be resolved.
	Err error
}

// Channel is a channel source with its headers expanded.
type Channel struct {
	*schema.Channel
	Header map[string]string
	// Err says why a restored definition's headers could not be expanded.
	Err error

	secrets []string
}

// Notify is a notifier with its URL expanded.
type Notify struct {
	*schema.Notify
	Target string
	// Env holds the values of its env file, and Dir is the directory of the file that declares it.
	Env map[string]string
	Dir string
	// Err says why a restored definition's URL could not be expanded.
	Err error

	secrets []string
}
