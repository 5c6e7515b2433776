package text

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"harness/schema/result"
	"harness/status/results"
)

// Changes gives "3 files +20 -4", and "" for none.
func Changes(c *result.Changes) string {
	switch {
	case c == nil:
	case c.Error != "":
		return "changes unknown"
	case c.Files > 0:
		return fmt.Sprintf("%s +%d -%d", Count(c.Files, "file"), c.Insertions, c.Deletions)
	case c.Commits > 0:
		return Count(c.Commits, "commit")
	}
	return ""
}

// Gist gives a run's title and answer as one safe line of at most limit cells. Of a longer answer it keeps
// both ends, since a question or a summary often comes last, and of a command's output only the end.
func Gist(said *result.Result, limit int) string {
	gist := oneLine(said.Answer)
	switch title := oneLine(said.Title); {
	case title != "" && (said.IsOutput || gist == ""):
		gist = title
	case !strings.HasPrefix(gist, title):
		gist = title + lineBreak + gist
	case said.IsOutput && width(gist) > limit:
		return "…" + ending(gist, limit-1, lineBreak)
	}
	if width(gist) <= limit {
		return gist
	}
	end := ending(gist, limit*2/5, " ")
	start := ansi.Truncate(gist, limit-width(end)-2, "")
	if i := strings.LastIndex(start, " "); i > len(start)/2 {
		start = start[:i]
	}
	return start + " …" + end
}

// ending returns at most the last limit cells of s, from a separator on if they have one.
func ending(s string, limit int, separator string) string {
	// One more is cut, because TruncateLeft keeps a wide character that the cut falls in.
	end := ansi.TruncateLeft(s, width(s)-limit+1, "")
	return end[max(strings.Index(end, separator), 0):]
}

const lineBreak = " · "

func oneLine(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		if words := strings.Fields(Safe(strings.TrimSpace(line))); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return strings.Join(lines, lineBreak)
}

// Conclusion is RunWord, but for a success whose verdict is reject, which would pass for good news.
func Conclusion(run *results.Run) Span {
	word := RunWord(&run.Record)
	if run.Result.Verdict == result.Reject {
		word.Text += ": " + string(result.Reject)
		word.Style = max(word.Style, Warn)
	}
	return word
}

// Paragraphs prints untrusted text, and on a terminal breaks its long lines between words.
func (p *Printer) Paragraphs(indent, untrusted string) {
	for line := range strings.Lines(untrusted) {
		line = Safe(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
		if p.Width > len(indent) {
			line = Wrap(line, p.Width-len(indent))
		}
		p.Lines(indent, line+"\n")
	}
}
