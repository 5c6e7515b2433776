package tui

import (
	"cmp"
	"fmt"
	"strings"

	"harness/cmd/harness/internal/text"
	"harness/schema/result"
	"harness/status/results"
)

func headline(run *results.Run) string {
	line, _, _ := strings.Cut(strings.TrimSpace(cmp.Or(run.Result.Title, run.Result.Answer)), "\n")
	return strings.Clone(line[:min(len(line), 400)])
}

func commentText(c result.Comment) string { return fmt.Sprintf("%s:%d\n%s", c.Path, c.Line, c.Body) }

func changesText(c *result.Changes) string {
	return fmt.Sprintf("%s +%d -%d", text.Count(c.Files, "file"), c.Insertions, c.Deletions)
}
