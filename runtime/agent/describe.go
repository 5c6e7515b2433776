package agent

import (
	"bytes"
	"strings"

	"github.com/tidwall/gjson"
)

// Describe puts one line of a structured stream as a person would read it:
// the agent's text, a line for a tool call, an error or the result. Bookkeeping
// gives nothing, and a line of no known CLI is returned as it is. The text is
// the agent's, so the caller must make it safe for a terminal.
func Describe(line []byte) []string {
	line = bytes.TrimSpace(line)
	if len(line) == 0 {
		return nil
	}
	if line[0] == '{' {
		record := gjson.ParseBytes(line)
		for _, a := range adapters {
			if a.describe == nil {
				continue
			}
			if lines, ok := a.describe(record); ok {
				return lines
			}
		}
	}
	return []string{string(line)}
}

func prose(text string) []string {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil
	}
	return strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
}

// brief shortens text to one line of a readable length.
func brief(text string) string {
	const width = 200
	short := []rune(strings.Join(strings.Fields(text[:min(len(text), 8*width)]), " "))
	if len(short) > width {
		return string(short[:width]) + "…"
	}
	return string(short)
}

func toolLine(name, subject string) string {
	return strings.TrimSpace("→ " + name + " " + brief(subject))
}

func errorLine(message string) string { return "✗ " + brief(message) }

func resultLine(facts ...string) string { return "✓ " + strings.Join(facts, ", ") }
