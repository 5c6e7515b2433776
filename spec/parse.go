package spec

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/BurntSushi/toml"

	"harness/schema"
	"harness/spec/disk"
	"harness/spec/outline"
)

const (
	maxConfig = 16 << 20
	maxNamed  = 64 << 20
)

// ReadFile reads a config file. It refuses one that is too large or no regular file.
func ReadFile(path string) ([]byte, error) { return disk.ReadFile(path, maxConfig) }

// Parse decodes a whole TOML file, without validating it.
func Parse(path string, data []byte) (schema.Table, *schema.Problem) {
	return excerpt{path: path, text: normalise(data), first: 1}.parse()
}

// normalise makes a file saved on Windows mean what a clean one does: the
// parser would keep the carriage returns in multi-line strings.
func normalise(data []byte) string {
	return strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
}

// excerpt is a run of whole lines of a file that is valid or invalid by itself.
type excerpt struct {
	path  string
	text  string
	first int // the number of its first line
}

// split cuts a file before each table, so that a syntax error in one does not hide the errors of others.
// A file whose tables do not each stand in one place is left whole.
func split(path, text string) []excerpt {
	starts := tableStarts(text)
	if len(starts) == 0 {
		return []excerpt{{path: path, text: text, first: 1}}
	}
	starts[0] = 0
	starts = append(starts, len(text))
	excerpts := make([]excerpt, len(starts)-1)
	for i, line := 0, 1; i < len(excerpts); i++ {
		excerpts[i] = excerpt{path: path, text: text[starts[i]:starts[i+1]], first: line}
		line += strings.Count(excerpts[i].text, "\n")
	}
	return excerpts
}

// tableStarts returns the offset of each table's first line, or nil if the file cannot be cut.
func tableStarts(text string) (starts []int) {
	const maxFaults = 100
	var current key
	seen := map[key]bool{}
	divisible := true
	for from, faults := 0, 0; faults < maxFaults; faults++ {
		err := outline.Walk(text[from:], func(parts []string, offset int) {
			k, named := keyOf(parts)
			offset += from
			isHeader := text[offset] == '['
			inTable := current != (key{})
			if !divisible || inTable && (!isHeader || named && k == current) {
				return
			}
			start := lineStart(text, offset)
			divisible = named && isHeader && !seen[k] && strings.Trim(text[start:offset], " \t") == ""
			current = k
			seen[k] = true
			starts = append(starts, start)
		})
		fault, faulty := errors.AsType[*outline.Error](err)
		if !divisible || errors.Is(err, outline.ErrTooDeep) {
			return nil
		} else if !faulty {
			break
		}
		// The file is invalid by now, so the next line that opens a bracket may be taken for a header.
		at := from + fault.Offset
		next := strings.Index(text[at:], "\n[")
		if next < 0 {
			break
		}
		from = at + next + 1
	}
	return starts
}

func lineStart(text string, offset int) int { return strings.LastIndexByte(text[:offset], '\n') + 1 }

func (e excerpt) parse() (schema.Table, *schema.Problem) {
	// The parser recurses without limit.
	var shape *outline.Error
	if errors.As(outline.Walk(e.text, nil), &shape) && errors.Is(shape, outline.ErrTooDeep) {
		return nil, e.problemAt(shape.Offset, shape.Error()+"; no setting needs that")
	}
	var root schema.Table
	_, err := toml.Decode(e.text, &root)
	if syntax := (toml.ParseError{}); errors.As(err, &syntax) {
		return nil, e.syntaxProblem(syntax)
	} else if err != nil {
		return nil, e.problemAt(0, err.Error())
	}
	return root, nil
}

func (e excerpt) problemAt(offset int, message string) *schema.Problem {
	at := (&cursor{excerpt: e}).seek(offset)
	return &schema.Problem{File: e.path, Line: at.line, Column: at.column, Message: message}
}

type position struct{ line, column int }

// cursor turns rising offsets into positions, at the cost of one pass over the text.
type cursor struct {
	excerpt
	offset, lines, runes int
}

func (c *cursor) seek(offset int) position {
	offset = min(max(offset, c.offset), len(c.text))
	passed := c.text[c.offset:offset]
	if i := strings.LastIndexByte(passed, '\n'); i >= 0 {
		c.lines += strings.Count(passed, "\n")
		passed = passed[i+1:]
		c.runes = 0
	}
	c.offset = offset
	c.runes += utf8.RuneCountInString(passed)
	return position{line: c.first + c.lines, column: c.runes + 1}
}

// positions says where each key, and each table above a key, is first written.
type positions map[string]position

func pathID(path []string) string { return strings.Join(path, "\x00") }

func (e excerpt) positions() positions {
	found := positions{}
	c := cursor{excerpt: e}
	_ = outline.Walk(e.text, func(path []string, offset int) {
		at := c.seek(offset)
		for ; len(path) > 0; path = path[:len(path)-1] {
			id := pathID(path)
			if _, known := found[id]; known {
				break
			}
			found[id] = at
		}
	}) // the text has been parsed, so it has an outline
	return found
}

// locate places a problem at its key, or else at the nearest table above that.
func (found positions) locate(in excerpt, p schema.Problem) schema.Problem {
	p.File = in.path
	at := position{line: in.first, column: 1}
	for path := p.Key; len(path) > 0; path = path[:len(path)-1] {
		if written, ok := found[pathID(path)]; ok {
			at = written
			break
		}
	}
	p.Line = at.line
	p.Column = at.column
	return p
}

func (e excerpt) locate(problems []schema.Problem) []schema.Problem {
	if len(problems) == 0 {
		return nil
	}
	found := e.positions()
	for i, p := range problems {
		problems[i] = found.locate(e, p)
	}
	return problems
}
