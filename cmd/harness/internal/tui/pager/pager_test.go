package pager

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"
)

func over(t *testing.T, format Format, content io.ReaderAt, size int64) *Pager {
	return New(t.Context(), Source{Format: format, Open: func(context.Context) (*io.SectionReader, error) {
		return io.NewSectionReader(content, 0, size), nil
	}})
}

func overText(t *testing.T, format Format, s string) *Pager {
	return over(t, format, strings.NewReader(s), int64(len(s)))
}

// screen runs the read that is due, and returns the rows without their colours.
func screen(p *Pager, cols, rows int) (lines []string) {
	if read := p.Refresh(cols, rows); read != nil {
		read().(Page).Apply()
	}
	for _, line := range p.Lines() {
		lines = append(lines, ansi.Strip(line))
	}
	return lines
}

func TestPropertyPagingShowsEveryByteAndOnlyText(t *testing.T) {
	pieces := []string{
		"\n", "\r\n", "\r", "\t", " ", "word", "+", "日本語", "🙂", "e\u0301", "\xff", "\xe6", "\x00", "\x1b]0;title\a", "\u009b", "\u202e",
		strings.Repeat("é", partSize/2+1),
	}
	rapid.Check(t, func(r *rapid.T) {
		content := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 25).Draw(r, "pieces"), "")
		format := rapid.SampledFrom([]Format{Prose, Diff}).Draw(r, "format")
		cols, rows := rapid.IntRange(36, 120).Draw(r, "cols"), rapid.IntRange(30, 60).Draw(r, "rows")
		p := overText(t, format, content)
		check := func() {
			screen(p, cols, rows)
			for i, row := range p.view.rows {
				unsafe := func(c rune) bool { return unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c) }
				if ansi.StringWidth(row.text) > cols || !utf8.ValidString(row.text) || strings.ContainsFunc(row.text, unsafe) {
					r.Fatalf("a row reads %q", row.text)
				}
				if i > 0 && row.start != p.view.rows[i-1].end {
					r.Fatalf("row %d does not follow the one before", i)
				}
			}
		}
		for check(); p.view.end() < int64(len(content)); {
			end := p.view.end()
			p.Scroll(rows)
			check()
			if p.view.top.start > end || p.view.end() <= end {
				r.Fatalf("a page that ended at %d is followed by one from %d to %d", end, p.view.top.start, p.view.end())
			}
		}
		for start := p.view.top.start; start > 0; start = p.view.top.start {
			p.Scroll(-rows / 2)
			check()
			if p.view.end() < start || p.view.top.start >= start {
				r.Fatalf("a page that began at %d is preceded by one from %d to %d", start, p.view.top.start, p.view.end())
			}
		}
	})
}

func TestRows(t *testing.T) {
	for _, c := range []struct {
		format  Format
		content string
		want    []string
	}{
		{Prose, "one two three four\n\nfive", []string{"one two ", "three four", "", "five"}},
		{Prose, "abcdefghijklm", []string{"abcdefghij", "klm"}},
		{Diff, "+\tx\r\n-\x1b[2J\xff\n", []string{"+   x", `-\x1b[2J` + "\uFFFD"}},
	} {
		if got := screen(overText(t, c.format, c.content), 10, 9); !slices.Equal(got, c.want) {
			t.Errorf("%q gives %q", c.content, got)
		}
	}
}

func TestSearchFindsAMatchAcrossPartsAndGoesRound(t *testing.T) {
	filler := strings.Repeat(".\n", searchSize/2-5)
	content := "Ärger 1\n" + filler + "ärger 2\n" + filler + "ÄRGER 3\n"
	for format, order := range map[Format]string{Prose: "1231", Log: "3213"} {
		p := overText(t, format, content)
		p.Search("äRGer")
		for _, n := range order {
			if got := strings.Join(screen(p, 40, 8), "\n"); !strings.Contains(got, " "+string(n)) {
				t.Errorf("format %d: match %c is not in %q", format, n, got)
			}
			p.NextMatch(false)
		}
		p.Search("absent")
		screen(p, 40, 8)
		if got := p.Position().Text; got != "no match" {
			t.Errorf("the position is %q", got)
		}
	}
}

func TestNextFile(t *testing.T) {
	var diff strings.Builder
	for i := range 3 {
		fmt.Fprintf(&diff, "diff --git a/%d b/%[1]d\n+diff --git a/no b/no\n+\n+\n", i)
	}
	p := overText(t, Diff, diff.String())
	for i, want := range []int{1, 2, 2, 1, 0, 0} {
		p.NextFile(i > 2)
		if got := screen(p, 40, 3)[0]; got != fmt.Sprintf("diff --git a/%d b/%[1]d", want) {
			t.Errorf("step %d shows %q", i, got)
		}
	}
}

// endless is one line of any length, which counts the bytes that are read of it.
type endless struct{ read int }

func (e *endless) ReadAt(p []byte, _ int64) (int, error) {
	e.read += len(p)
	return copy(p, strings.Repeat("x", len(p))), nil
}

func TestAHugeTextIsReadAPartAtATime(t *testing.T) {
	var content endless
	p := over(t, Diff, &content, 1<<40)
	screen(p, 80, 24)
	p.ScrollToEnd(true)
	p.Scroll(-12)
	if lines := screen(p, 80, 24); len(lines) != 24 || content.read > 1<<20 {
		t.Errorf("%d rows took %d bytes", len(lines), content.read)
	}

	p.Search("absent")
	search := p.Refresh(80, 24)
	p.Scroll(1)
	search().(Page).Apply()
	screen(p, 80, 24)
	if got := p.Position().Text; got != "99%" {
		t.Errorf("after a key ended the search, the position is %q", got)
	}
}
