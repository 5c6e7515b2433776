package result

import (
	"bytes"
	"io"
	"strings"
)

// NotePrefix begins each line that the daemon adds to a log.
const NotePrefix = "[harness] "

// A command's answer is the last answerLines lines among the last answerBytes of its output.
const (
	answerLines = 20
	answerBytes = 8 << 10
)

// EndOfOutput returns the answer of a command whose output is the first size bytes of log.
func EndOfOutput(log io.ReaderAt, size int64) (string, error) {
	from := max(0, size-answerBytes)
	tail, err := io.ReadAll(io.NewSectionReader(log, from, size-from))
	if _, rest, _ := bytes.Cut(tail, []byte("\n")); from > 0 && len(bytes.TrimSpace(rest)) > 0 {
		tail = rest // the first line is cut
	}
	var lines []string
	for line := range strings.Lines(strings.TrimRight(string(tail), " \t\n")) {
		if !strings.HasPrefix(line, NotePrefix) {
			lines = append(lines, line)
		}
	}
	answer := strings.Join(lines[max(0, len(lines)-answerLines):], "")
	return strings.ToValidUTF8(strings.Trim(answer, "\n"), "\uFFFD"), err
}
