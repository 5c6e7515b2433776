package schema

import (
	"fmt"
	"slices"
	"strings"

	"harness/schema/internal/hint"
)

// This file gives the advice for a key or a table that is not known where it stands.

// aliases maps what other tools call a key to its name here.
var aliases = map[Section]map[string]string{
	SectionHarness: {
		"kind": "harness", "type": "harness", "adapter": "harness", "agent": "harness",
		"command": "argv", "cmd": "argv", "exec": "argv",
		"cwd": "workdir", "dir": "workdir", "directory": "workdir", "working_dir": "workdir",
		"environment": "env", "cron": "schedule", "depends_on": "after", "autostart": "enabled", "autorestart": "restart",
	},
	SectionHealth: {"command": "argv", "cmd": "argv", "exec": "argv", "test": "argv", "retries": "failures", "start_period": "grace"},
	SectionNotify: {
		"command": "argv", "cmd": "argv", "exec": "argv", "events": "on", "alerts": "on",
		"type": "format", "kind": "format", "webhook": "url", "webhook_url": "url",
	},
}

func (s Section) header() string {
	if s.Named() {
		return "[" + string(s) + ".NAME]"
	}
	return "[" + string(s) + "]"
}

func (s Section) keyNames() []string {
	names := make([]string, 0, len(Keys(s)))
	for _, k := range Keys(s) {
		names = append(names, k.Name)
	}
	return names
}

func (d *decoder) unknown(s Section, key string) {
	names := s.keyNames()
	near := aliases[s][key]
	if near == "" {
		near = hint.Nearest(key, names)
	}
	homes := homesOf(key, d.table[key], d.ctx)
	inner, isTable := d.table[key].(Table)
	var fix string
	switch {
	case near != "":
		fix = fmt.Sprintf("did you mean %q?", near)
		if k, _ := Lookup(s, near); !k.Allowed(d.ctx.Origin) {
			fix = fmt.Sprintf("it is called %q, which is not allowed in %s", near, d.ctx.Origin)
		}
		if !d.has(near) {
			d.broken = append(d.broken, near)
		}
	case isMisplaced(s, homes):
		fix = belongsUnder(key, homes, d.ctx.Origin)
	case isTable && s.Named() && len(d.path) == 2 && (len(d.table) == 1 || sectionWithKeys(inner, []Section{s}) == s):
		fix = fmt.Sprintf("a name with a dot needs quotes, as in [%s.%q]", s, d.path[1]+"."+key)
		d.broken = append(d.broken, names...)
	case s == SectionHarness && slices.Contains(SectionHealth.keyNames(), key):
		fix = fmt.Sprintf("remove it, or if it is for a health check, write health = { %s = ... }", key)
	case s == SectionHarness:
		fix = "remove it"
	default:
		fix = "remove it: the keys here are " + strings.Join(names, ", ")
	}
	d.fail(key, "unknown key %.80q; %s", key, fix)
}

// homesOf returns the tables that would take the key with that value.
func homesOf(key string, value any, ctx *Context) (homes []Section) {
	for _, s := range Global.Sections() {
		k, ok := Lookup(s, key)
		if !ok {
			continue
		}
		_, accepted := value.(Table)
		if k.Type != TypeHealth {
			_, err := k.convert(value, ctx)
			accepted = err == nil
		}
		if accepted {
			homes = append(homes, s)
		}
	}
	return homes
}

// isMisplaced reports whether a key that stands in s was meant for one of its homes.
// Otherwise it was meant for s itself, and in another table it would do something else.
func isMisplaced(s Section, homes []Section) bool {
	if slices.Contains(homes, SectionDaemon) || slices.Contains(homes, SectionServer) {
		return true
	}
	if len(homes) != 1 {
		return false // a word such as enabled or url, which is about whatever table it stands in
	}
	switch homes[0] {
	case SectionHarness:
		return s != SectionNotify && s != SectionPrice && s != SectionServer
	case SectionWebhook:
		return s == SectionHarness || s == SectionChannel || s == SectionServer || s == SectionDaemon
	default:
		return false
	}
}

// belongsUnder names the homes of a key, and the global file for those that the origin cannot have.
func belongsUnder(key string, homes []Section, o Origin) string {
	places := make([]string, len(homes))
	for i, s := range homes {
		places[i] = s.header()
		if k, _ := Lookup(s, key); !slices.Contains(o.Sections(), s) || !k.Allowed(o) {
			places[i] += " in the global file"
		}
	}
	return "it belongs under " + strings.Join(places, " or ")
}

// unknownAtRoot returns the error for a name at the top of a file that is no section.
func unknownAtRoot(name string, value any, ctx *Context) string {
	allowed := ctx.Origin.Sections()
	table, isTable := value.(Table)
	if homes := homesOf(name, value, ctx); len(homes) > 0 {
		return fmt.Sprintf("the key %q stands outside any table; %s", name, belongsUnder(name, homes, ctx.Origin))
	}
	headers := make([]string, len(allowed))
	for i, s := range allowed {
		headers[i] = s.header()
	}
	advice := Suggest(name, texts(allowed...), "the tables are "+strings.Join(headers, ", "))
	if header := headerFor(name, table, allowed); header != "" {
		advice = "its keys are those of " + header + ", so write that"
	}
	return fmt.Sprintf("unknown %s %.80q; %s", choose(isTable, "table", "key"), name, advice)
}

// headerFor returns the header that suits the keys of [name], or of the first [name.NAME], or "".
func headerFor(name string, table Table, allowed []Section) string {
	s := sectionWithKeys(table, allowed)
	if s == "" && len(table) > 0 {
		name = sortedKeys(table)[0]
		inner, _ := table[name].(Table)
		s = sectionWithKeys(inner, allowed)
	}
	switch {
	case s == "":
		return ""
	case s.Named() && CheckName(name) == nil:
		return fmt.Sprintf("[%s.%s]", s, bare(name))
	default:
		return s.header()
	}
}

// sectionWithKeys returns the section that knows over half of the table's keys, and more than any other does, or "".
func sectionWithKeys(table Table, among []Section) (best Section) {
	most := len(table) / 2
	for _, s := range among {
		known := 0
		for key := range table {
			if _, ok := Lookup(s, key); ok || s == SectionHarness && aliases[s][key] != "" {
				known++
			}
		}
		switch {
		case known > most:
			best, most = s, known
		case known == most:
			best = ""
		}
	}
	return best
}
