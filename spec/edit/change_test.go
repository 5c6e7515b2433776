package edit

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"harness/schema"
	"harness/spec"
)

func set(key string, value any) Change {
	path, err := ParseKey(key)
	if err != nil {
		panic(err)
	}
	return Change{path, value}
}

func TestEachFormIsEditedInItsOwnStyle(t *testing.T) {
	for _, c := range []struct {
		name, before string
		change       Change
		after        string
	}{
		{"a value keeps its neighbours", "[harness.a]\n  x   =  'old'  # why\ny = 1\n", set("harness.a.x", "new"), "[harness.a]\n  x   =  \"new\"  # why\ny = 1\n"},
		{"an equal value keeps its spelling", "[harness.a]\nx = [ 'a',\"b\" ]\n", set("harness.a.x", []string{"a", "b"}), "[harness.a]\nx = [ 'a',\"b\" ]\n"},
		{"a key goes above the next table's comment", "[harness.a]\n\tx = 1 # one\n\n# b\n[harness.b]\n", set("harness.a.y", true), "[harness.a]\n\tx = 1 # one\n\ty = true\n\n# b\n[harness.b]\n"},
		{"a key goes above a sub-table", "[harness.a]\n[harness.a.env]\nA = '1'\n", set("harness.a.y", 2), "[harness.a]\ny = 2\n[harness.a.env]\nA = '1'\n"},
		{"no final newline", "[harness.a]\nx = 1", set("harness.a.y", 2), "[harness.a]\nx = 1\ny = 2"},
		{"dotted keys", "harness.a.x = 1\nharness.b.x = 1\n", set("harness.a.y", 2), "harness.a.x = 1\nharness.a.y = 2\nharness.b.x = 1\n"},
		{"quoted keys", "[ \"harness\" . 'a.b' ]\n\"\\u0078\" = 1\n", set(`harness."a.b".x`, 2), "[ \"harness\" . 'a.b' ]\n\"\\u0078\" = 2\n"},
		{"braces", "[harness]\na = { x = 1 } # a\n", set("harness.a.y", "l\nm"), "[harness]\na = { x = 1, y = \"l\\nm\" } # a\n"},
		{"empty braces", "[harness.a]\nenv = {}\n", set("harness.a.env.A", "1"), "[harness.a]\nenv = { A = \"1\" }\n"},
		{"braces over lines", "[harness]\na = {\n  x = 1 # one\n}\n", set("harness.a.y", 2), "[harness]\na = {\n  x = 1, # one\n  y = 2\n}\n"},
		{"a new inner table", "[harness.a]\n", set("harness.a.env.A", "1"), "[harness.a]\nenv = { A = \"1\" }\n"},
		{"a table is changed entry by entry", "[harness.a.env]\n# a\nA = '1'\nB = '2'\n", set("harness.a.env", schema.Table{"A": "1", "C": "3"}), "[harness.a.env]\n# a\nA = '1'\nC = \"3\"\n"},
		{"lines of text", "[harness.a]\n", set("harness.a.prompt", "say \"hi\"\n{{x}}\n"), "[harness.a]\nprompt = '''\nsay \"hi\"\n{{x}}\n'''\n"},
		{"a list keeps its comments", "[harness.a]\nargv = [ # all\n    'a', # the #1\n    # flags\n    'b#', 'c',\n    'd'  # last\n]\n", set("harness.a.argv", []string{"a", "x", "d", "e"}),
			"[harness.a]\nargv = [ # all\n    'a', # the #1\n    # flags\n    \"x\",\n    'd',  # last\n    \"e\",\n]\n"},
		{"a new harness", "# mine\n", set("harness.a", schema.Table{"argv": []string{"x"}, "harness": "command"}), "# mine\n\n[harness.a]\nharness = \"command\"\nargv = [\"x\"]\n"},
		{"a new harness in braces", "harness = { a = { x = 1 } }\n", set("harness.b.x", 1), "harness = { a = { x = 1 }, b = { x = 1 } }\n"},
		{"a first setting", "", set("daemon.watch_config", false), "[daemon]\nwatch_config = false\n"},
		{"unset", "[harness.a]\n# above\nx = \"\"\"\n[no]\n\"\"\" # its own\ny = 1\n", set("harness.a.x", nil), "[harness.a]\n# above\ny = 1\n"},
		{"unset first in braces", "t = { a = 1, b = 2 }\n", set("t.a", nil), "t = { b = 2 }\n"},
		{"unset last in braces", "t = { a = 1, b.c = 2, b.d = 3 }\n", set("t.b", nil), "t = { a = 1 }\n"},
		{"unset all in braces", "t = { a = 1 }\n", set("t.a", nil), "t = {}\n"},
		{"remove", "[harness.a]\nx = 1\n\n# b\n[harness.b]\n\n[harness.a.env]\nA = ''\n", set("harness.a", nil), "# b\n[harness.b]\n"},
	} {
		for _, saved := range []func(string) string{
			func(s string) string { return s },
			func(s string) string { return bom + strings.ReplaceAll(s, "\n", "\r\n") },
		} {
			want := saved(c.after)
			if !strings.Contains(c.before, "\n") {
				want = strings.ReplaceAll(want, "\r", "")
			}
			got, err := apply("f", []byte(saved(c.before)), c.change)
			if err != nil || string(got) != want {
				t.Errorf("%s:\n got %q, %v\nwant %q", c.name, got, err, want)
			}
		}
	}
}

func TestWhatCannotBeEditedIsRefused(t *testing.T) {
	for text, c := range map[string]struct {
		change Change
		want   string
	}{
		"[harness.a]\nenv = 1\n":  {set("harness.a.env.A", "1"), "harness.a.env is not a table"},
		"[harness.a]\nx = \n":     {set("harness.a.x", "1"), "f:2:"},
		"[harness.a]\n":           {set("harness.a.x", "\xff"), "not UTF-8"},
		"[[harness]]\nname = 1\n": {set("harness.a.x", "1"), "harness is not a table"},
	} {
		if _, err := apply("f", []byte(text), c.change); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", text, err, c.want)
		}
	}
}

// writer writes tables in forms that a generator chooses, with a numbered
// comment wherever one may stand on a line of its own.
type writer struct {
	*rapid.T
	strings.Builder
	comments int
}

func (w *writer) pick(options ...string) string { return rapid.SampledFrom(options).Draw(w.T, "form") }

func (w *writer) comment() string {
	if w.pick("", "#") == "" {
		return ""
	}
	w.comments++
	return fmt.Sprintf("# note %d: [x] = \"{'\n", w.comments)
}

func (w *writer) key(path ...string) string {
	var parts []string
	for _, name := range path {
		parts = append(parts, w.pick(Key(name), `"`+name+`"`, "'"+name+"'"))
	}
	return strings.Join(parts, w.pick(".", " . "))
}

func (w *writer) value(value any) string {
	switch v := value.(type) {
	case schema.Table:
		pairs := w.pairs(nil, v)
		if len(pairs) > 0 && w.pick("line", "lines") == "lines" {
			return "{\n  " + strings.Join(pairs, w.pick(",\n  ", ", # }\n  ", "\n, ")) + w.pick("\n}", ",\n}", " }")
		}
		return "{" + w.pick("", " ") + strings.Join(pairs, w.pick(",", " , ")) + w.pick("", " ") + "}"
	case []any:
		if w.pick("line", "lines") == "lines" {
			text := w.pick("[\n", "[ # ]\n", "[")
			for i, item := range v {
				if text += "  " + w.value(item); i < len(v)-1 {
					text += w.pick(",\n", ",", ", # ,\n")
				}
			}
			return text + "\n]"
		}
	case string:
		return w.pick(formatString(v, true), formatString(v, false), basic(v))
	}
	return Format(value)
}

func (w *writer) pairs(prefix []string, t schema.Table) (pairs []string) {
	for _, name := range ordered(nil, t) {
		path := slices.Concat(prefix, []string{name})
		if inner, ok := t[name].(schema.Table); ok && len(inner) > 0 && w.pick("dotted", "braces") == "dotted" {
			pairs = append(pairs, w.pairs(path, inner)...)
		} else {
			pairs = append(pairs, w.key(path...)+w.pick("=", " = ", "\t= ")+w.value(t[name]))
		}
	}
	return pairs
}

func (w *writer) section(path []string, t schema.Table) {
	own, later := schema.Table{}, []string{}
	for _, name := range ordered(nil, t) {
		if _, ok := t[name].(schema.Table); ok && w.pick("header", "header", "pairs") == "header" {
			later = append(later, name)
		} else {
			own[name] = t[name]
		}
	}
	if len(path) > 0 && (len(own) > 0 || len(later) == 0 || w.pick("implied", "written") == "written") {
		w.WriteString(w.pick("", "\n") + w.comment() + "[" + w.key(path...) + "]" + w.pick("\n", " # h\n"))
	}
	for _, pair := range w.pairs(nil, own) {
		w.WriteString(w.comment() + w.pick("", "  ") + pair + w.pick("\n", " \n", " # p\n"))
	}
	for _, name := range later {
		w.section(slices.Concat(path, []string{name}), t[name].(schema.Table))
	}
}

func TestPropertyAnEditChangesOnlyWhatItNames(t *testing.T) {
	texts := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.SampledFrom([]string{
		"{{event.repo}}", "\n", "\r\n", `"`, "'", `\`, "#", "]", "é", " ", "\x1b", "\u009b", "[harness.b]",
	})), func(parts []string) string { return strings.Join(parts, "") })).AsAny()
	leaves := rapid.OneOf(texts, rapid.Int64().AsAny(), rapid.Bool().AsAny(),
		rapid.Map(rapid.SliceOfN(texts, 0, 4), func(items []any) any { return append([]any{}, items...) }))
	names := rapid.SampledFrom([]string{"a", "b", "c.d", "é f"})
	tables := func(of *rapid.Generator[any]) *rapid.Generator[any] { return rapid.MapOfN(names, of, 1, 3).AsAny() }
	values := rapid.OneOf(leaves, tables(leaves))

	rapid.Check(t, func(t *rapid.T) {
		model := schema.Table{"harness": tables(tables(values)).Draw(t, "harnesses")}
		w := &writer{T: t}
		w.section(nil, model)
		text := w.String()
		if w.pick("final newline", "none") == "none" {
			text = strings.TrimSuffix(text, "\n")
		}
		crlf := strings.Contains(text, "\n") && w.pick("lf", "crlf") == "crlf"
		if crlf {
			text = strings.ReplaceAll(text, "\n", "\r\n")
		}
		mark := w.pick("", bom)
		text = mark + text
		if root, problem := spec.Parse("f", []byte(text)); problem != nil || !reflect.DeepEqual(root, model) {
			t.Fatalf("the generator wrote something else: %v\n%s", problem, text)
		}

		for range 8 {
			c := Change{Path: append([]string{"harness"}, rapid.SliceOfN(names, 1, 3).Draw(t, "path")...)}
			if rapid.Bool().Draw(t, "set") {
				c.Value = values.Draw(t, "value")
			}
			old, parent := Get(model, c.Path...), Get(model, c.Path[:len(c.Path)-1]...)
			if _, ok := parent.(schema.Table); parent != nil && !ok {
				continue
			}
			data, err := apply("f", []byte(text), c)
			if err != nil {
				t.Fatalf("%v\n%s", err, text)
			}
			after := string(data)
			if root, _ := spec.Parse("f", data); !alike(root, With(model, c)) || c.Value != nil && !reflect.DeepEqual(Get(root, c.Path...), c.Value) {
				t.Fatalf("the meaning is wrong:\n%s", after)
			}
			if !strings.HasPrefix(after, mark) || crlf && strings.Count(after, "\n") != strings.Count(after, "\r\n") || !crlf && strings.Contains(after, "\r") {
				t.Fatalf("the mark or the line ends changed:\n%q", after)
			}
			_, wasTable := old.(schema.Table)
			switch {
			case old == nil && !subsequence(text, after):
				t.Fatalf("an addition lost bytes:\n%s\n---\n%s", text, after)
			case c.Value == nil && !subsequence(after, text):
				t.Fatalf("a removal added bytes:\n%s\n---\n%s", text, after)
			case !wasTable && strings.Count(after, "# note") != w.comments:
				t.Fatalf("a comment was lost:\n%s\n---\n%s", text, after)
			}
			if kept, want := spellings(after, c.Path), spellings(text, c.Path); !reflect.DeepEqual(kept, want) {
				t.Fatalf("other keys were rewritten:\n%s\n---\n%s", text, after)
			}
		}
	})
}

func subsequence(short, long string) bool {
	for i := 0; i < len(long) && short != ""; i++ {
		if long[i] == short[0] {
			short = short[1:]
		}
	}
	return short == ""
}

// spellings lists, as written and in order, every key that is neither above nor below path.
func spellings(text string, path []string) (written []string) {
	d, _ := parse("f", []byte(text))
	for _, it := range d.items {
		if !under(it.Path, path) && !under(path, it.Path) {
			written = append(written, text[it.Key.Start:end(it)])
		}
	}
	return written
}

func FuzzEdit(f *testing.F) {
	f.Add("[harness.a]\nx = 1 # c\nenv = { A = '1', B.c = 2 }\n", "harness.a.env.B", `"v"`)
	f.Add(bom+"harness.a.argv = [\r\n 'a', # b\r\n]", "harness.a.argv", `['b', 'a']`)
	f.Add("[[a]]\n[a.b]\nc = nan\n[d]\ne = {\n f = 1,\n}", "d.e.f", "")
	f.Fuzz(func(t *testing.T, text, key, written string) {
		path, err := ParseKey(key)
		if err != nil {
			return
		}
		c := Change{Path: path}
		c.Value, _ = Literal(written)
		data, err := apply("f", []byte(text), c)
		if err != nil {
			return
		}
		before, _ := spec.Parse("f", []byte(text))
		if after, problem := spec.Parse("f", data); problem != nil || !alike(after, With(before, c)) {
			t.Fatalf("%v: %q", problem, data)
		}
		if Get(before, path...) == nil && !subsequence(text, string(data)) {
			t.Fatalf("an addition lost bytes: %q", data)
		}
	})
}
