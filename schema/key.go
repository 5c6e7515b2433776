package schema

import (
	"reflect"
	"slices"
	"sync"
)

// Section names a kind of table.
type Section string

// The sections. SectionHealth is the table under a harness's health key, and
// SectionPackage stands only in a package's manifest.
const (
	SectionHarness Section = "harness"
	SectionHealth  Section = "health"
	SectionWebhook Section = "webhook"
	SectionChannel Section = "channel"
	SectionNotify  Section = "notify"
	SectionProfile Section = "profile"
	SectionPrice   Section = "price"
	SectionDaemon  Section = "daemon"
	SectionServer  Section = "server"
	SectionProject Section = "project"
	SectionPackage Section = "package"
)

// Named reports whether the section holds many tables, as in [harness.NAME].
func (s Section) Named() bool { return sections()[s].named }

// Origin says where a definition comes from.
type Origin uint8

// The origins. Project covers a project's file and its wire form.
const (
	Global Origin = iota
	DropIn
	Project
	Scratchpad
	Manifest
)

func (o Origin) String() string {
	return [...]string{"the global file", "a drop-in", "a project", "a scratchpad", "a package manifest"}[o]
}

// Sections returns the tables that a file of this origin may declare.
func (o Origin) Sections() []Section {
	switch o {
	case Global:
		return []Section{
			SectionHarness, SectionWebhook, SectionChannel, SectionNotify,
			SectionProfile, SectionPrice, SectionDaemon, SectionServer,
		}
	case DropIn:
		return []Section{SectionHarness, SectionWebhook, SectionChannel}
	case Project:
		return []Section{SectionProject, SectionHarness}
	case Manifest:
		return []Section{SectionPackage, SectionHarness}
	default:
		return []Section{SectionHarness}
	}
}

// Type is the form of a key's value.
type Type string

// The types, named as the reference names them.
const (
	TypeString   Type = "string"
	TypeText     Type = "text" // a string that may run to many lines
	TypePath     Type = "path"
	TypeBool     Type = "boolean"
	TypeInt      Type = "integer"
	TypeNumber   Type = "number"
	TypeDuration Type = "duration" // a string such as "90s", or seconds
	TypeSize     Type = "size"     // a string such as "8MiB", or bytes
	TypeSchedule Type = "schedule"
	TypeHours    Type = "hours"
	TypeList     Type = "list"   // of strings
	TypeMap      Type = "table"  // of strings
	TypeFilter   Type = "filter" // a table of event fields to lists of values
	TypeHealth   Type = "probe"  // a table with the keys of SectionHealth
)

// reach says which origins may set a key.
type reach uint8

const (
	notInManifest reach = iota
	anywhere
	operatorOnly
)

// trait is a plain rule about a key's value.
type trait uint8

const (
	positive    trait = 1 << iota // a number, duration or size above zero
	mayBeEmpty                    // a string or list
	unordered                     // a list whose order and repeats mean nothing
	braces                        // exempt from the rule against placeholders
	offAnywhere                   // false is accepted even where the key does not apply
	readable                      // a path to a file that must be there at load
)

// Key describes one config key. Decoding, hints, the JSON Schema, the reference,
// describe, diff, the writers and the form all read it.
type Key struct {
	Name string
	Type Type
	// Help is one or two sentences of Markdown.
	Help string
	// Group heads related keys in the reference and the form.
	Group string
	// Enum holds the accepted values of a string, or of a list's items.
	Enum []string
	// Default is the value as TOML decodes it, or nil. Where it depends on other
	// keys, DefaultNote says how.
	Default     any
	DefaultNote string
	Required    bool
	// Process is set when the key changes what is executed.
	Process bool

	field  string // of the section's struct
	index  int
	reach  reach
	traits trait
	needs  []*need
	// check validates a string, each item of a list, or each name in a table.
	check func(string) error
}

// Allowed reports whether a definition of that origin may set the key.
func (k *Key) Allowed(o Origin) bool {
	switch o {
	case Manifest:
		return k.reach == anywhere
	case Project, Scratchpad:
		return k.reach != operatorOnly
	default:
		return true
	}
}

// Applies reports whether the key would do anything on h, which may be a Draft.
func (k *Key) Applies(h *Harness) bool {
	return !slices.ContainsFunc(k.needs, func(n *need) bool { return !n.met(h) })
}

func (k *Key) is(t trait) bool { return k.traits&t != 0 }

type section struct {
	named  bool
	target reflect.Type
	keys   []*Key
	byName map[string]*Key
}

var sections = sync.OnceValue(func() map[Section]*section {
	all := map[Section]*section{
		SectionHarness: newSection[Harness](harnessKeys()),
		SectionHealth:  newSection[Health](healthKeys()),
		SectionWebhook: newSection[Webhook](webhookKeys()),
		SectionChannel: newSection[Channel](channelKeys()),
		SectionNotify:  newSection[Notify](notifyKeys()),
		SectionProfile: newSection[Profile](profileKeys()),
		SectionPrice:   newSection[Price](priceKeys()),
		SectionDaemon:  newSection[Daemon](daemonKeys()),
		SectionServer:  newSection[Server](serverKeys()),
		SectionProject: newSection[projectTable](projectKeys()),
		SectionPackage: newSection[Package](packageKeys()),
	}
	for _, s := range []Section{SectionHarness, SectionWebhook, SectionChannel, SectionNotify, SectionProfile, SectionPrice} {
		all[s].named = true
	}
	return all
})

// newSection binds keys to the fields of T. A key with no group is in that of the key before it.
func newSection[T any](keys []*Key) *section {
	s := &section{target: reflect.TypeFor[T](), keys: keys, byName: make(map[string]*Key, len(keys))}
	for i, k := range keys {
		field, _ := s.target.FieldByName(k.field)
		k.index, s.byName[k.Name] = field.Index[0], k
		if k.Group == "" && i > 0 {
			k.Group = keys[i-1].Group
		}
	}
	return s
}

// Keys returns a section's keys in the order of the reference. They are shared
// and must not be changed.
func Keys(s Section) []*Key {
	if found := sections()[s]; found != nil {
		return found.keys
	}
	return nil
}

// Lookup finds a key by its exact name.
func Lookup(s Section, name string) (*Key, bool) {
	found := sections()[s]
	if found == nil {
		return nil, false
	}
	k, ok := found.byName[name]
	return k, ok
}

// AgentKinds lists the kinds that have an adapter.
var AgentKinds = []Kind{"claude-code", "codex", "crush", "pi", "omp", "opencode"}

func texts[S ~string](values ...S) []string {
	out := make([]string, len(values))
	for i, v := range values {
		out[i] = string(v)
	}
	return out
}
