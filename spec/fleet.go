package spec

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"weak"

	"harness/schema"
)

// fleet is the tables in force from every file, kept in the form of a snapshot
// so that publishing one is a copy.
type fleet struct {
	tables tables
	view   *Snapshot
	// touched holds the harnesses that were set since the last snapshot.
	touched map[string]bool
}

var defaults = sync.OnceValue(func() *schema.Document {
	doc, _ := schema.Decode(nil, schema.Context{})
	return doc
})

func newFleet() fleet {
	return fleet{tables: tables{}, touched: map[string]bool{}, view: &Snapshot{
		Daemon: defaults().Daemon, Server: defaults().Server,
		Harnesses: map[string]*Harness{}, Webhooks: map[string]*Webhook{}, Channels: map[string]*Channel{},
		Notifiers: map[string]*Notify{}, Profiles: map[string]*schema.Profile{}, Prices: map[string]schema.Price{},
	}}
}

// set puts a table in force, or with nil takes it out.
func (l fleet) set(k key, t *table) {
	if t == nil {
		delete(l.tables, k)
		t = &table{daemon: &defaults().Daemon, server: &defaults().Server}
	} else {
		l.tables[k] = t
	}
	switch v := l.view; k.Section {
	case schema.SectionHarness:
		l.setHarness(k.Name, t.harness)
	case schema.SectionWebhook:
		put(v.Webhooks, k.Name, t.webhook)
	case schema.SectionChannel:
		put(v.Channels, k.Name, t.channel)
	case schema.SectionNotify:
		put(v.Notifiers, k.Name, t.notify)
	case schema.SectionProfile:
		put(v.Profiles, k.Name, t.profile)
	case schema.SectionPrice:
		if delete(v.Prices, k.Name); t.price != nil {
			v.Prices[k.Name] = *t.price
		}
	case schema.SectionDaemon:
		v.Daemon = *t.daemon
	case schema.SectionServer:
		v.Server = *t.server
	}
}

func (l fleet) setHarness(name string, h *Harness) {
	put(l.view.Harnesses, name, h)
	l.touched[name] = true
}

func put[T any](m map[string]*T, name string, value *T) {
	if value == nil {
		delete(m, name)
	} else {
		m[name] = value
	}
}

// checkLinks applies the rules that span tables, after those in before were
// replaced. Most saves can affect only the harnesses that they change, and then
// the others keep their warnings and are not looked at.
func (l fleet) checkLinks(before tables, warned []schema.Conflict) (conflicts, warnings []schema.Conflict) {
	d := l.declared()
	var changed []*schema.Harness
	for k, old := range before {
		t := l.tables[k]
		if t == nil || t.harness == nil || namesHarnesses(t.harness) ||
			old != nil && (old.harness.IsJob() != t.harness.IsJob() || old.harness.IsOneShot() != t.harness.IsOneShot()) {
			return schema.CheckLinks(d)
		}
		changed = append(changed, t.harness.Harness)
	}
	d.Harnesses = slices.Values(changed)
	conflicts, warnings = schema.CheckLinks(d)
	for _, w := range warned {
		if _, replaced := before[w.Table]; !replaced {
			warnings = append(warnings, w)
		}
	}
	return conflicts, warnings
}

func namesHarnesses(h *Harness) bool {
	return len(h.After) > 0 || slices.ContainsFunc(h.Triggers, func(source string) bool { return strings.HasPrefix(source, "run.") })
}

func (l fleet) declared() schema.Declared {
	d := schema.Declared{
		Harnesses: func(yield func(*schema.Harness) bool) {
			for _, h := range l.view.Harnesses {
				if !yield(h.Harness) {
					return
				}
			}
		},
		Harness: func(name string) *schema.Harness {
			// No file may lean on a scratchpad, which ends with the daemon.
			if h := l.view.Harnesses[name]; h != nil && !h.Scratchpad {
				return h.Harness
			}
			return nil
		},
		Webhooks: make(map[string]*schema.Webhook, len(l.view.Webhooks)),
		Channels: make(map[string]*schema.Channel, len(l.view.Channels)),
		Profiles: l.view.Profiles,
	}
	for name, w := range l.view.Webhooks {
		d.Webhooks[name] = w.Webhook
	}
	for name, ch := range l.view.Channels {
		d.Channels[name] = ch.Channel
	}
	return d
}

// snapshot copies the view. An entry that equals the one in previous keeps its pointer.
func (l fleet) snapshot(previous *Snapshot) *Snapshot {
	v := l.view
	s := &Snapshot{
		Daemon: v.Daemon, Server: v.Server, Harnesses: maps.Clone(v.Harnesses), Prices: maps.Clone(v.Prices),
		Webhooks: share(v.Webhooks, previous.Webhooks), Channels: share(v.Channels, previous.Channels),
		Notifiers: share(v.Notifiers, previous.Notifiers), Profiles: share(v.Profiles, previous.Profiles),
	}
	s.previous, s.touched = weak.Make(previous), slices.Collect(maps.Keys(l.touched))
	clear(l.touched)
	for _, w := range s.Webhooks {
		if w.Key != "" {
			s.Secrets = append(s.Secrets, w.Key)
		}
	}
	for _, ch := range s.Channels {
		s.Secrets = append(s.Secrets, ch.secrets...)
	}
	for _, n := range s.Notifiers {
		s.Secrets = append(s.Secrets, n.secrets...)
	}
	slices.Sort(s.Secrets)
	s.Secrets = slices.Compact(s.Secrets)
	return s
}

func share[T any](now, before map[string]*T) map[string]*T {
	for name, value := range now {
		if old := before[name]; old != value && reflect.DeepEqual(old, value) {
			now[name] = old
		}
	}
	return maps.Clone(now)
}
