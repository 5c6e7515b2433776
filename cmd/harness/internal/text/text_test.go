package text

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"harness/status"
)

func printed(width int, t *Table) string {
	var out strings.Builder
	(&Printer{W: &out, Width: width}).Table(t)
	return out.String()
}

func TestTableGivesUpColumnsBeforeItCutsNames(t *testing.T) {
	table := &Table{Columns: []Column{{Title: "NAME"}, {Title: "EMPTY"}, {Title: "KIND", Optional: 1}, {Title: "N", Right: true}, {Title: "NOTE", Wrap: true}}}
	table.Row(Plain.Of("a-rather-long-name"), Span{}, Plain.Of("command"), Plain.Of("7"), Plain.Of("it waits for the database"))
	table.Row(Plain.Of("日本"), Span{}, Plain.Of("pi"), Plain.Of("12"), Span{})
	for width, want := range map[int]string{
		0: `
NAME                KIND      N  NOTE
a-rather-long-name  command   7  it waits for the database
日本                pi       12
`, 40: `
NAME                 N  NOTE
a-rather-long-name   7  it waits for the
                        database
日本                12
`, 30: `
NAME           N  NOTE
a-rather-lo…   7  it waits for
                  the database
日本          12
`} {
		if got := printed(width, table); got != want[1:] {
			t.Errorf("at width %d:\n%swant:%s", width, got, want)
		}
	}
}

func hostile() *rapid.Generator[string] {
	pieces := rapid.SampledFrom([]string{"word", " ", "日本語", "é", "\x1b[2J", "\x1b]0;", "\a", "\u009b", "\x9b", "\x7f", "\r", "\n", "\u202e", "-"})
	return rapid.Map(rapid.SliceOfN(pieces, 0, 40), func(s []string) string { return strings.Join(s, "") })
}

func hasControl(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return r != '\n' && unicode.IsControl(r) })
}

func TestAnyTableFitsAndIsSafe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := &Table{Columns: []Column{{Title: "A"}, {Title: "B", Optional: 1}, {Title: "C", Wrap: true, Below: rapid.Bool().Draw(t, "below")}}}
		for range 3 {
			table.Row(Plain.Of(hostile().Draw(t, "a")), Bad.Of(hostile().Draw(t, "b")), Dim.Of(hostile().Draw(t, "c")))
		}
		width := rapid.IntRange(2*narrowest+gap, 120).Draw(t, "width")
		for line := range strings.Lines(printed(width, table)) {
			if ansi.StringWidth(line) > width || hasControl(line) {
				t.Fatalf("at width %d: %q", width, line)
			}
		}
	})
}

func TestPrintfAndJSONPassNoControlCodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := hostile().Draw(t, "text")
		var words, doc strings.Builder
		(&Printer{W: &words}).Printf("%s %v %v %s", s, Good.Of(s), errors.New(s), []string{s})
		if hasControl(words.String()) || strings.Contains(words.String(), "\n") {
			t.Fatalf("Printf gave %q", words.String())
		}
		var back string
		err := errors.Join((&Printer{W: &doc}).JSON(s), json.Unmarshal([]byte(doc.String()), &back))
		if err != nil || hasControl(doc.String()) || back != string([]rune(s)) {
			t.Fatalf("JSON gave %q: %v", doc.String(), err)
		}
	})
}

func TestWords(t *testing.T) {
	now := time.Date(2027, 3, 4, 12, 0, 0, 0, time.UTC)
	for _, c := range [][2]string{
		{Duration(40 * time.Millisecond), "40ms"},
		{Duration(1550 * time.Millisecond), "1.5s"},
		{Duration(200 * time.Second), "3m20s"},
		{Age(-time.Second), "0s"},
		{Age(time.Hour + 59*time.Second), "1h"},
		{Age(52 * time.Hour), "2d4h"},
		{Relative(now.Add(time.Millisecond), now), "in 1s"},
		{Relative(now.Add(-90*time.Second), now), "1m30s ago"},
		{Clock(now.Add(-time.Hour), now), "11:00:00"},
		{Clock(now.AddDate(-1, 0, 0), now), "2026-03-04 12:00"},
		{Note(&status.Harness{Name: "a", Note: `harness "a": no workdir`, WaitingUntil: time.Date(2999, 1, 2, 13, 0, 0, 0, time.Local)}).Text, "no workdir; held until 2999-01-02 13:00"},
		{Count(2, "harness"), "2 harnesses"},
		{Cost(nil), ""},
		{Cost(new(0.0)), "$0.00"},
		{Cost(new(0.00001)), "$0.0001"},
		{Cost(new(12.5)), "$12.50"},
		{Tokens(0), "0"},
		{Tokens(12345), "12.3k"},
		{Literal(map[string]any{"meta.n": 1e9, "list": []any{"a\x1b", 2.0, 0.5}}), `{ list = ["a\u001b", 2, 0.5], "meta.n" = 1000000000 }`},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
