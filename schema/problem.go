package schema

import (
	"errors"
	"strconv"

	"harness/schema/template"
)

// The failures that callers tell apart with errors.Is.
var (
	ErrUnresolved        = template.ErrUnresolved
	ErrGrammar           = template.ErrGrammar
	ErrPromptDelivery    = errors.New("prompt delivery failed")
	ErrInvalidProjectDef = errors.New("invalid project definition")
)

// Problem is an error or a warning about a configuration. Its message reads
// `harness "NAME": cause; likely fix`.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Column  int    `json:"column,omitempty"`
	Message string `json:"message"`
	// Key is the path from the file's root, from which the reader of the file
	// works out Line and Column. It names a key or table that the file has.
	Key []string `json:"-"`
}

// Error returns FILE:LINE:COL: message, less the parts that are not known.
func (p Problem) Error() string {
	if p.File == "" {
		return p.Message
	}
	place := p.File
	if p.Line > 0 {
		place += ":" + strconv.Itoa(p.Line)
		if p.Column > 0 {
			place += ":" + strconv.Itoa(p.Column)
		}
	}
	return place + ": " + p.Message
}
