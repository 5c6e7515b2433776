// Package result describes what a run concluded and changed: the result file that it may write,
// and the forms in which the daemon keeps its answer and its changes.
package result

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
)

// MaxSize bounds a result file, and an answer.
const MaxSize = 1 << 20

// Verdict is a run's own word on how it went.
type Verdict string

// The verdicts. Reject says that the run did its job, and found the work that it judged wanting.
const (
	OK         Verdict = "ok"
	Reject     Verdict = "reject"
	NeedsHuman Verdict = "needs_human"
	Failed     Verdict = "failed"
)

// Verdicts lists every Verdict.
var Verdicts = []Verdict{OK, Reject, NeedsHuman, Failed}

// File is what a run may write to HARNESS_RESULT_FILE. All of it is untrusted.
type File struct {
	Verdict Verdict `json:"verdict,omitempty"`
	Title   string  `json:"title,omitempty"`
	// Summary takes the place of the run's answer.
	Summary  string    `json:"summary,omitempty"`
	Comments []Comment `json:"comments,omitempty"`
}

// Comment is a remark on a file, or on one of its lines.
type Comment struct {
	Path string `json:"path"`
	Line int    `json:"line,omitempty"`
	Body string `json:"body"`
}

// Result is what the daemon keeps of a run's words, with secrets masked. It is still untrusted text.
type Result struct {
	Answer string `json:"answer,omitempty"`
	// CheckOutput is the end of what success_check printed, if that failed.
	CheckOutput string `json:"check_output,omitempty"`
	// IsOutput is true if Answer is the end of a command's output.
	IsOutput bool      `json:"is_output,omitempty"`
	Verdict  Verdict   `json:"verdict,omitempty"`
	Title    string    `json:"title,omitempty"`
	Comments []Comment `json:"comments,omitempty"`
}

// Help tells an agent how to write a result file at path.
func Help(path string) string {
	return "When you have finished, write your result to the file " + path + ` as one JSON object, like this: ` +
		`{"verdict": "ok", "title": "one line", "summary": "Markdown", "comments": [{"path": "src/a.go", "line": 12, "body": "Markdown"}]}. ` +
		`Every field is optional, and there are no others. The verdict is "ok" if you did the task, ` +
		`"reject" if you judged someone's work and found it wanting, "needs_human" if a person must decide or act, ` +
		`or "failed" if you could not do the task. A comment's path starts at the root of the repository.`
}

// Parse validates a result file. Its errors quote none of the content, so that a record may hold them.
func Parse(data []byte) (File, error) {
	var f File
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return f, errors.New(`it is not a JSON object; write one like {"verdict": "ok"}, or no file`)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&f); err != nil {
		return File{}, explain(data, err)
	}
	if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return File{}, fmt.Errorf("line %d: something follows the object; write only one", lineAt(data, decoder.InputOffset()))
	}
	if err := f.check(); err != nil {
		return File{}, err
	}
	return f, nil
}

func lineAt(data []byte, offset int64) int {
	return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n"))
}

func explain(data []byte, err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d is not valid JSON", lineAt(data, syntax.Offset))
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: %s has the wrong type", lineAt(data, wrong.Offset), wrong.Field)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it ends in the middle of its JSON")
	}
	// A misspelt verdict must not pass for none.
	return errors.New("it has an unknown field; use verdict, title, summary and comments, each comment with path, line and body")
}

func (f *File) check() error {
	if f.Verdict != "" && !slices.Contains(Verdicts, f.Verdict) {
		return errors.New("its verdict is unknown; use ok, reject, needs_human or failed")
	}
	f.Title = strings.Join(strings.Fields(f.Title), " ")
	for i := range f.Comments {
		c := &f.Comments[i]
		c.Path = strings.TrimPrefix(c.Path, "./")
		switch {
		case c.Path != "" && !fs.ValidPath(c.Path):
			return fmt.Errorf("comments[%d].path leaves the repository; write it like src/a.go", i)
		case c.Line < 0:
			return fmt.Errorf("comments[%d].line is negative; lines count from 1", i)
		}
	}
	return nil
}
