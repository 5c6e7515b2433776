package edit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/BurntSushi/toml"

	"harness/schema"
)

// Format writes a value as TOML, on one line.
func Format(value any) string { return formatValue(nil, value, false) }

// FormatTable writes a table under its header.
func FormatTable(path []string, t schema.Table) string {
	text := "[" + Key(path...) + "]\n"
	for _, name := range ordered(path, t) {
		text += formatPair(slices.Concat(path, []string{name}), 1, t[name], true) + "\n"
	}
	return text
}

// Key writes a path as a dotted key.
func Key(path ...string) string { return toml.Key(path).String() }

// tableDepth is the length of the header under which path stands by custom.
func tableDepth(path []string) int {
	if len(path) > 0 && schema.Keys(schema.Section(path[0])) != nil && schema.Section(path[0]).Named() {
		return 2
	}
	return 1
}

// formatTables gives a named section's only table its full header.
func formatTables(path []string, t schema.Table) string {
	if names := ordered(path, t); len(path) < tableDepth(path) && len(names) == 1 {
		if inner, ok := t[names[0]].(schema.Table); ok {
			return FormatTable(slices.Concat(path, names), inner)
		}
	}
	return FormatTable(path, t)
}

// formatPair writes the last own names of path as the key.
func formatPair(path []string, own int, value any, lines bool) string {
	return Key(path[len(path)-own:]...) + " = " + formatValue(path, value, lines)
}

// formatValue lets a string run over several lines if lines is set.
func formatValue(path []string, value any, lines bool) string {
	var parts []string
	switch v := value.(type) {
	case string:
		return formatString(v, lines)
	case []string:
		for _, item := range v {
			parts = append(parts, Format(item))
		}
	case []any:
		for _, item := range v {
			parts = append(parts, Format(item))
		}
	case []schema.Table:
		for _, item := range v {
			parts = append(parts, Format(item))
		}
	case schema.Table:
		for _, name := range ordered(path, v) {
			parts = append(parts, formatPair(slices.Concat(path, []string{name}), 1, v[name], false))
		}
		if len(parts) == 0 {
			return "{}"
		}
		return "{ " + strings.Join(parts, ", ") + " }"
	default:
		return scalar(v)
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

func scalar(value any) string {
	// What cannot be encoded gives no text, which the parser then refuses.
	text, _ := toml.Marshal(schema.Table{"v": value})
	return strings.TrimSuffix(strings.TrimPrefix(string(text), "v = "), "\n")
}

// formatString prefers the quoting that needs no escapes.
func formatString(s string, lines bool) string {
	lines = lines && strings.Contains(s, "\n")
	asLiteral := strings.ContainsAny(s, `"\`) &&
		!strings.ContainsFunc(s, func(r rune) bool { return unseen(r) && (r != '\n' || !lines) })
	switch {
	case asLiteral && !lines && !strings.Contains(s, "'"):
		return "'" + s + "'"
	case !lines:
		return basic(s)
	case asLiteral && !strings.Contains(s+"'", "''"):
		return "'''\n" + s + "'''"
	}
	parts := strings.Split(s, "\n")
	for i, line := range parts {
		quoted := basic(line)
		parts[i] = quoted[1 : len(quoted)-1]
	}
	return `"""` + "\n" + strings.Join(parts, "\n") + `"""`
}

// unseen covers more than TOML has escaped: the C1 codes, which some terminals
// obey, and the replacement character, which text widgets drop.
func unseen(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar }

func basic(s string) string {
	var out strings.Builder
	for _, r := range scalar(s) {
		if unseen(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// ordered lists a table's keys as the reference does, and others by name.
func ordered(path []string, t schema.Table) []string {
	var keys []*schema.Key
	switch depth := tableDepth(path); {
	case len(path) == depth:
		keys = schema.Keys(schema.Section(path[0]))
	case len(path) == depth+1 && path[depth] == string(schema.SectionHealth):
		keys = schema.Keys(schema.SectionHealth)
	}
	rank := func(name string) uint { // -1, for a key that is not listed, is the largest
		return uint(slices.IndexFunc(keys, func(k *schema.Key) bool { return k.Name == name }))
	}
	return slices.SortedFunc(maps.Keys(t), func(a, b string) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
	})
}
