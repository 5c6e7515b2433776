package outline

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
)

const sample = "\ufefftop = 1979-05-27 07:32:00 # when\r\n" + `[ harness . "a\u002eb" ] # [not.a.header]
prompt = """
[fake]
x = \"""y""""
argv = [ 'a]', # ]
  { k = 1 } ]
env = { A = "}", 'b'.c = true, }
[[list]]
`

func TestScanFindsKeysAndValues(t *testing.T) {
	items, err := Scan([]byte(sample))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, it := range items {
		got = append(got, fmt.Sprintf("%d %s own=%d parent=%d %v <%s> <%s>", it.Kind, strings.Join(it.Path, "|"), it.Own,
			it.Parent, it.Inline, sample[it.Key.Start:it.Key.End], sample[it.Value.Start:it.Value.End]))
	}
	want := []string{
		`2 top own=1 parent=-1 false <top> <1979-05-27 07:32:00>`,
		`0 harness|a.b own=2 parent=-1 false <[ harness . "a\u002eb" ]> <>`,
		"2 harness|a.b|prompt own=1 parent=1 false <prompt> <\"\"\"\n[fake]\nx = \\\"\"\"y\"\"\"\">",
		"2 harness|a.b|argv own=1 parent=1 false <argv> <[ 'a]', # ]\n  { k = 1 } ]>",
		`2 harness|a.b|env own=1 parent=1 false <env> <{ A = "}", 'b'.c = true, }>`,
		`2 harness|a.b|env|A own=1 parent=4 true <A> <"}">`,
		`2 harness|a.b|env|b|c own=2 parent=4 true <'b'.c> <true>`,
		`1 list own=1 parent=-1 false <[[list]]> <>`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestAbsurdNestingIsRefused(t *testing.T) {
	for _, text := range []string{
		"a = " + strings.Repeat("[", 100_000),
		"a = " + strings.Repeat("{a=", 100_000),
		"a = " + strings.Repeat("[{a=", 100_000),
		strings.Repeat("a.", 100_000) + "a = 1",
		"[" + strings.Repeat("a.", 100_000) + "a]",
	} {
		if err := Walk(text, nil); !errors.Is(err, ErrTooDeep) {
			t.Errorf("%.12s: got %v", text, err)
		}
	}
}

// The nesting limit holds only if the outline can follow whatever the parser can.
func FuzzScanAgreesWithTheParser(f *testing.F) {
	for _, seed := range []string{sample, "", "a.b.c = 1\n[a.d]\n''=''\n", "a = {\n b = [[1], []], # c\n}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		items, err := Scan([]byte(text))
		if errors.Is(err, ErrTooDeep) || strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
			return
		}
		meta, parseErr := toml.Decode(text, new(map[string]any))
		if parseErr != nil {
			return
		}
		if err != nil {
			t.Fatalf("valid TOML refused: %v", err)
		}
		for _, it := range items {
			if !slices.ContainsFunc(meta.Keys(), func(k toml.Key) bool { return slices.Equal([]string(k), it.Path) }) {
				t.Fatalf("the parser has no key %q", it.Path)
			}
		}
	})
}
