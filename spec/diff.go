package spec

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"harness/schema"
)

// The values of Change.Change.
const (
	Added   = "added"
	Changed = "changed"
	Removed = "removed"
)

// Change is a table that differs in meaning between two snapshots.
type Change struct {
	// Table is the header without brackets, such as "harness.web".
	Table  string
	Change string
	File   string
	Keys   []KeyChange
	// Waiting marks a change that git brought, which the next `harness up` applies.
	Waiting bool
}

// KeyChange holds a key's values, unmasked; nil means absent. The keys of a
// table within, such as env, are listed one by one as "env.NAME".
type KeyChange struct {
	Key      string
	Old, New any
}

// Diff compares two snapshots by meaning. Scratchpads are left out, since no file holds them.
func Diff(old, next *Snapshot) []Change {
	var changes []Change
	add := func(c Change) {
		if c.Change != Changed || len(c.Keys) > 0 {
			changes = append(changes, c)
		}
	}
	add(Change{Table: "daemon", Change: Changed, Keys: diffKeys("", old.Daemon.Values(), next.Daemon.Values())})
	add(Change{Table: "server", Change: Changed, Keys: diffKeys("", old.Server.Values(), next.Server.Values())})
	diffTables(schema.SectionHarness, old.Harnesses, next.Harnesses, func(c Change, a, b *Harness) {
		h := cmp.Or(b, a)
		if h.Scratchpad {
			return
		}
		if c.Change == Changed {
			c.Keys = append(c.Keys, diffNamed(a, b, len(c.Keys) > 0)...)
		}
		if c.Change == Added {
			// The defaults would bury what was written.
			origins := b.Origins()
			c.Keys = slices.DeleteFunc(c.Keys, func(k KeyChange) bool {
				name, _, _ := strings.Cut(k.Key, ".")
				return origins[name] == "default"
			})
		}
		c.File = h.File
		c.Waiting = next.preview && old.waiting[h.File].waiting
		add(c)
	})
	diffTables(schema.SectionWebhook, old.Webhooks, next.Webhooks, func(c Change, a, b *Webhook) {
		if c.Change == Changed && len(c.Keys) == 0 && a.Key != b.Key {
			c.Keys = []KeyChange{newContents("env_file", b.EnvFile)}
		}
		add(c)
	})
	diffTables(schema.SectionChannel, old.Channels, next.Channels, func(c Change, a, b *Channel) {
		if c.Change == Changed && len(c.Keys) == 0 && !maps.Equal(a.Header, b.Header) {
			c.Keys = []KeyChange{newContents("env_file", b.EnvFile)}
		}
		add(c)
	})
	diffTables(schema.SectionNotify, old.Notifiers, next.Notifiers, func(c Change, a, b *Notify) {
		if c.Change == Changed && len(c.Keys) == 0 && !maps.Equal(a.Env, b.Env) {
			c.Keys = []KeyChange{newContents("env_file", b.EnvFile)}
		}
		add(c)
	})
	diffTables(schema.SectionProfile, old.Profiles, next.Profiles, func(c Change, _, _ *schema.Profile) { add(c) })
	diffTables(schema.SectionPrice, old.Prices, next.Prices, func(c Change, _, _ schema.Price) { add(c) })
	return changes
}

type valued interface {
	comparable
	Values() schema.Table
}

// diffTables reports, in name order, each table that is not the very same in both.
func diffTables[T valued](section schema.Section, old, next map[string]T, report func(c Change, old, next T)) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(next))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		a, was := old[name]
		b, is := next[name]
		c := Change{Table: string(section) + "." + name}
		switch {
		case !is:
			c.Change = Removed
		case !was:
			c.Change = Added
			c.Keys = diffKeys("", nil, b.Values())
		case a == b:
			continue
		default:
			c.Change = Changed
			c.Keys = diffKeys("", a.Values(), b.Values())
		}
		report(c, a, b)
	}
}

func diffKeys(prefix string, old, next schema.Table) (changes []KeyChange) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(next))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		a, wasTable := old[name].(schema.Table)
		b, isTable := next[name].(schema.Table)
		if wasTable || isTable {
			changes = append(changes, diffKeys(prefix+name+".", a, b)...)
		} else if !reflect.DeepEqual(old[name], next[name]) {
			changes = append(changes, KeyChange{Key: prefix + name, Old: old[name], New: next[name]})
		}
	}
	return changes
}

// diffNamed tells of the files that a harness names whose contents differ.
func diffNamed(a, b *Harness, otherKeys bool) (changes []KeyChange) {
	for _, named := range []struct{ key, path string }{
		{"env_file", b.EnvFile}, {"prompt_file", b.PromptFile}, {"prompt_template_file", b.PromptTemplateFile},
	} {
		was := a.named[named.path]
		differs := was != nil && !was.equal(b.named[named.path])
		if named.key == "env_file" {
			// An env file counts by its values, and a copy of release 0.1.0 has only their digest.
			differs = named.path != "" && a.ExecDigest != b.ExecDigest && (differs || !otherKeys)
		}
		if differs {
			changes = append(changes, newContents(named.key, named.path))
		}
	}
	return changes
}

func newContents(key, path string) KeyChange {
	return KeyChange{Key: key, Old: path, New: path + " (new contents)"}
}
