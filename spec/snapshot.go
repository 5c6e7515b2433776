package spec

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"harness/schema"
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

	unmaskedErrors, unmaskedWarnings []schema.Problem
	// waiting holds the files of the projects whose changes are held.
	waiting map[string]wait
	// preview says that those changes are shown as if applied.
	preview bool
	index   sync.Once
	bound   map[string][]*Harness
}

// wait is what a project's harnesses show of its guard.
type wait struct{ waiting, fileGone bool }

// ChangedSince names the harnesses that are new, gone or other than in old, in order.
func (s *Snapshot) ChangedSince(old *Snapshot) (names []string) {
	for name, h := range s.Harnesses {
		if old.Harnesses[name] != h {
			names = append(names, name)
		}
	}
	for name := range old.Harnesses {
		if s.Harnesses[name] == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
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

var defaults = sync.OnceValue(func() *schema.Document {
	doc, _ := schema.Decode(nil, schema.Context{})
	return doc
})

// updateSnapshot sets c.last to what is in force, and reports whether that differs from before.
func (c *config) updateSnapshot() (changed bool) {
	errs, warnings, rejected := c.problems()
	waiting := map[string]wait{}
	for path, s := range c.sources {
		if s.waiting() {
			waiting[path] = wait{waiting: true, fileGone: s.latest != nil && s.latest.file == nil}
		}
	}
	same := func(a, b schema.Problem) bool { return compareProblems(a, b) == 0 }
	if !c.changed && maps.Equal(waiting, c.last.waiting) &&
		slices.EqualFunc(errs, c.last.unmaskedErrors, same) && slices.EqualFunc(warnings, c.last.unmaskedWarnings, same) {
		return false
	}
	s := newSnapshot(c.tables, waiting, c.last)
	s.unmaskedErrors = errs
	s.unmaskedWarnings = warnings
	s.Errors, s.Warnings = c.maskedProblems(s, errs, warnings)
	s.Rejected = rejected
	s.preview = c.asIfUp
	c.last = s
	c.changed = false
	return true
}

// newSnapshot gives an entry that equals the one in previous that one's pointer.
func newSnapshot(all tables, waiting map[string]wait, previous *Snapshot) *Snapshot {
	s := &Snapshot{
		Daemon:    defaults().Daemon,
		Server:    defaults().Server,
		Harnesses: make(map[string]*Harness, len(all)),
		Webhooks:  map[string]*Webhook{},
		Channels:  map[string]*Channel{},
		Notifiers: map[string]*Notify{},
		Profiles:  map[string]*schema.Profile{},
		Prices:    map[string]schema.Price{},
		waiting:   waiting,
	}
	for k, t := range all {
		switch value := t.value.(type) {
		case *Harness:
			h := value.marked(waiting[value.File])
			if old := previous.Harnesses[k.Name]; old != nil && old.equal(h) {
				h = old
			}
			s.Harnesses[k.Name] = h
		case *Webhook:
			s.Webhooks[k.Name] = reuse(previous.Webhooks[k.Name], value)
			if value.Key != "" {
				s.Secrets = append(s.Secrets, value.Key)
			}
		case *Channel:
			s.Channels[k.Name] = reuse(previous.Channels[k.Name], value)
			s.Secrets = append(s.Secrets, value.secrets...)
		case *Notify:
			s.Notifiers[k.Name] = reuse(previous.Notifiers[k.Name], value)
			s.Secrets = append(s.Secrets, value.secrets...)
		case *schema.Profile:
			s.Profiles[k.Name] = reuse(previous.Profiles[k.Name], value)
		case schema.Price:
			s.Prices[k.Name] = value
		case schema.Daemon:
			s.Daemon = value
		case schema.Server:
			s.Server = value
		}
	}
	slices.Sort(s.Secrets)
	s.Secrets = slices.Compact(s.Secrets)
	return s
}

func reuse[T any](old, next *T) *T {
	if reflect.DeepEqual(old, next) {
		return old
	}
	return next
}
