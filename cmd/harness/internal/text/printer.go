package text

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/term"
	"github.com/tidwall/pretty"

	"harness/runtime/output"
)

// Printer writes for a person. It does not buffer, and keeps its first write error in Err.
type Printer struct {
	W     io.Writer
	Color bool
	// Width is the terminal's, or 0 when nothing is to be cut.
	Width int
	Err   error
}

// NewPrinter returns a Printer that suits f: on a pipe it neither colours nor cuts.
func NewPrinter(f *os.File) *Printer {
	p := &Printer{W: f}
	if term.IsTerminal(f.Fd()) {
		p.Color = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		p.Width, _, _ = term.GetSize(f.Fd())
	}
	return p
}

// Safe returns s as one line with no control codes.
func Safe(s string) string {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return output.Printable(s)
		}
	}
	return s
}

// Write writes b unchanged. The caller must make sure that it is safe for a terminal.
func (p *Printer) Write(b []byte) (int, error) {
	n, err := p.W.Write(b)
	if p.Err == nil {
		p.Err = err
	}
	return n, err
}

// Printf prints a trusted format. Each argument is made Safe, and a Span, for
// which the verb is %v, is coloured.
func (p *Printer) Printf(format string, args ...any) {
	safe := make([]any, len(args))
	for i, arg := range args {
		safe[i] = argument{p, arg}
	}
	fmt.Fprintf(p, format, safe...)
}

// Lines prints text that may have several lines, each after indent and made Safe.
func (p *Printer) Lines(indent, text string) {
	for line := range strings.Lines(text) {
		p.Printf("%s%s\n", indent, strings.TrimRight(line, "\r\n"))
	}
}

type argument struct {
	printer *Printer
	value   any
}

func (a argument) Format(f fmt.State, verb rune) {
	span, ok := a.value.(Span)
	if ok {
		a.value = span.Text
	}
	fmt.Fprint(f, a.printer.paint(span.Style, Safe(fmt.Sprintf(fmt.FormatString(f, verb), a.value))))
}

func (p *Printer) paint(s Style, text string) string {
	if !p.Color || s == Plain || text == "" {
		return text
	}
	return sgr[s] + text + ansi.ResetStyle
}

// JSON prints v, indented.
func (p *Printer) JSON(v any) error {
	doc, err := encode(v)
	if err != nil {
		return err
	}
	return p.RawJSON(doc)
}

// RawJSON prints a document that is encoded already, indented.
func (p *Printer) RawJSON(doc []byte) error {
	_, err := p.Write(escapeControls(pretty.PrettyOptions(doc, &pretty.Options{Indent: "  "})))
	return err
}

// JSONLine prints v on one line.
func (p *Printer) JSONLine(v any) error {
	doc, err := encode(v)
	if err == nil {
		_, err = p.Write(escapeControls(doc))
	}
	return err
}

func encode(v any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return buf.Bytes(), err
}

// escapeControls escapes DEL, the C1 codes and those that reorder text, which JSON allows bare and terminals obey.
func escapeControls(doc []byte) []byte {
	if !slices.ContainsFunc(doc, func(b byte) bool { return b > '~' }) {
		return doc
	}
	var out bytes.Buffer
	for _, r := range string(doc) {
		if r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.Bytes()
}
