// Package draw lays lines out in boxes, for the dashboard and its form. It takes
// lines that are already safe, as a text.Span's are.
package draw

import (
	"slices"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"harness/cmd/harness/internal/text"
)

// Fit cuts or pads a line to exactly width cells.
func Fit(line string, width int) string {
	w := ansi.StringWidth(line)
	if w > width {
		line = ansi.Truncate(line, max(width, 0), "…")
		w = ansi.StringWidth(line)
	}
	return line + strings.Repeat(" ", max(width-w, 0))
}

// Ends puts left and right at the two ends of a line, and cuts left if both do not fit.
func Ends(left, right string, width int) string {
	return Fit(Fit(left, width-ansi.StringWidth(right))+right, width)
}

// Wrap breaks a span into lines of at most width cells.
func Wrap(s text.Span, width int) (lines []string) {
	for line := range strings.SplitSeq(text.Wrap(text.Safe(s.Text), max(width, 1)), "\n") {
		lines = append(lines, s.Style.Of(line).String())
	}
	return lines
}

// Join puts a dim dot between the parts that are not empty.
func Join(parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, text.Dim.Of(" · ").String())
}

// Hints writes keys and what they do, given in pairs. Those that do not fit are left out.
func Hints(width int, pairs ...string) string {
	line := ""
	for i := 0; i < len(pairs); i += 2 {
		hint := " " + Key(pairs[i]) + " " + text.Accent.Of(pairs[i+1]).String() + " "
		if ansi.StringWidth(line+hint) <= width {
			line += hint
		}
	}
	return line
}

// Key formats a key's name. It has no colour, because many terminals make a bold colour too bright for white.
func Key(name string) string { return text.Bold.Of(name).String() }

// Bar marks what is selected. It is reversed, so that it is still a bar when NO_COLOR takes its colours away.
func Bar(line string, width int) string {
	style := lipgloss.NewStyle().Reverse(true).Foreground(lipgloss.Blue).Background(lipgloss.BrightWhite)
	return style.Render(Fit(ansi.Strip(line), width))
}

// Box is a framed area. Title and Aside stand in its top edge.
type Box struct {
	Title, Aside string
	Frame        text.Style
	Lines        []string
}

// Inside is the room for lines in a box of that size.
func Inside(width, height int) (cols, rows int) { return max(width-4, 1), max(height-2, 0) }

// Render returns exactly height lines of width cells.
func (b Box) Render(width, height int) []string {
	if height < 2 {
		return make([]string, max(height, 0))
	}
	cols, rows := Inside(width, height)
	border := lipgloss.RoundedBorder()
	frame := func(s string) string { return b.Frame.Of(s).String() }
	label := func(s string, room int) string {
		if s == "" || room < 4 {
			return ""
		}
		return " " + ansi.Truncate(s, room-2, "…") + " "
	}
	title := label(b.Title, cols)
	aside := label(b.Aside, cols-ansi.StringWidth(title)-1)
	rule := strings.Repeat(border.Top, max(cols-ansi.StringWidth(title+aside), 0))

	out := make([]string, 0, height)
	out = append(out, frame(border.TopLeft+border.Top)+title+frame(rule)+aside+frame(border.Top+border.TopRight))
	left := frame(border.Left) + " "
	right := ansi.ResetStyle + " " + frame(border.Right)
	for i := range rows {
		line := ""
		if i < len(b.Lines) {
			line = b.Lines[i]
		}
		out = append(out, left+Fit(line, cols)+right)
	}
	return append(out, frame(border.BottomLeft+strings.Repeat(border.Bottom, cols+2)+border.BottomRight))
}

// Beside joins two columns of the same height.
func Beside(left, right []string) []string {
	for i := range min(len(left), len(right)) {
		left[i] += right[i]
	}
	return left
}

// Centre moves a block of lines to the middle of an area.
func Centre(lines []string, cols, rows int) []string {
	margin := strings.Repeat(" ", max(cols-lipgloss.Width(strings.Join(lines, "\n")), 0)/2)
	out := slices.Repeat([]string{""}, max(rows-len(lines), 0)/2)
	for _, line := range lines {
		out = append(out, margin+line)
	}
	return out
}

// Scroll returns the first of rows lines to show out of total, as near to top
// as lets the lines from first up to end be seen.
func Scroll(top, first, end, rows, total int) int {
	return max(min(max(top, end-rows), first, total-rows), 0)
}
