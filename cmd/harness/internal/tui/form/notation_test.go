package form

import (
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"harness/schema"
)

func TestValuesAreShownAsTheyAreTyped(t *testing.T) {
	for want, c := range map[string]struct {
		key   string
		value any
	}{
		`npm run {{event.repo}} 'a b' ''`: {"argv", []any{"npm", "run", "{{event.repo}}", "a b", ""}},
		`A=1 B='x y'`:                     {"env", schema.Table{"A": "1", "B": "x y"}},
		`action=opened,edited`:            {"match", schema.Table{"action": []any{"opened", "edited"}}},
		`90`:                              {"timeout", int64(90)},
		"two\nlines":                      {"prompt", "two\nlines"},
		`"a\ttab"`:                        {"prompt", "a\ttab"},
		`["[", "-d", "x", "]"]`:           {"argv", []any{"[", "-d", "x", "]"}},
		`{ draft = [true] }`:              {"exclude", schema.Table{"draft": []any{true}}},
		`"sometimes"`:                     {"restart", "sometimes"},
	} {
		k, _ := schema.Lookup(schema.SectionHarness, c.key)
		if got := newField(k, "", []string{c.key}, schema.Table{c.key: c.value}).typed; got != want {
			t.Errorf("%s is shown as %q, not %q", c.key, got, want)
		}
	}
}

func TestPropertyAWidgetGivesBackTheValueItWasGiven(t *testing.T) {
	texts := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.SampledFrom([]rune(" \t\n\r'\"\\,=[{a\u00a0\ufffd")))).AsAny()
	lists := rapid.Map(rapid.SliceOfN(texts, 0, 3), func(items []any) any { return append([]any{}, items...) })
	values := rapid.OneOf(texts, lists, rapid.Bool().AsAny(), rapid.Int64().AsAny(),
		rapid.MapOfN(rapid.SampledFrom([]string{"A", "b c", "d=e"}), rapid.OneOf(texts, lists), 0, 2).AsAny())
	rapid.Check(t, func(t *rapid.T) {
		k, value := rapid.SampledFrom(schema.Keys(schema.SectionHarness)).Draw(t, "key"), values.Draw(t, "value")
		f := newField(k, "", []string{k.Name}, schema.Table{k.Name: value})
		w := f.widget("")
		w.Focus()
		w.Update(nil)
		if got, err := f.value(); f.typed != f.initial || err != nil || !reflect.DeepEqual(got, value) {
			t.Fatalf("%s: %#v became %q, which reads as %#v, %v", k.Name, value, f.typed, got, err)
		}
	})
}
