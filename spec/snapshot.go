// Package spec is the desired state: it reads the global file, the drop-ins,
// projects and scratchpads, keeps the last good version of each, and publishes
// what they add up to as a Snapshot whenever one of them is saved.
package spec

import (
	"maps"
	"slices"
	"sync"

	"harness/schema"
)

// Snapshot is everything that is in force at one moment. It is immutable, and
// an entry that did not change keeps its pointer in the next snapshot.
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

	index sync.Once
	bound map[string][]*Harness
}

// Bound returns the harnesses that a source such as "webhook.ci" fires, in
// name order. The caller must not change the slice.
func (s *Snapshot) Bound(source string) []*Harness {
	s.index.Do(func() {
		s.bound = map[string][]*Harness{}
		for _, name := range slices.Sorted(maps.Keys(s.Harnesses)) {
			h := s.Harnesses[name]
			for _, trigger := range h.Triggers {
				s.bound[trigger] = append(s.bound[trigger], h)
			}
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
}
