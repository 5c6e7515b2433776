package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"harness/runtime/agent"
	"harness/runtime/output"
)

// logForm turns a file's bytes into what is shown of them.
type logForm interface {
	io.Writer
	Flush() error
}

// rawForm shows a stream's lines as they are stored, but for the end of a long one.
func rawForm(out io.Writer) logForm {
	var shown []byte
	return &output.LineCutter{Max: rawLineMax, Line: func(line []byte, cut int64) error {
		shown = output.Strip(shown[:0], line)
		if cut > 0 {
			shown = fmt.Appendf(shown, " [harness: line cut at 64 KiB; %d more bytes]", cut)
		}
		_, err := out.Write(append(shown, '\n'))
		return err
	}}
}

// readableForm shows a stream as the agent's text, tool calls, errors and result.
func readableForm(out io.Writer) logForm {
	return &output.LineCutter{Max: output.LineCap, Line: func(line []byte, _ int64) error {
		for _, described := range agent.Describe(line) {
			if _, err := out.Write(append(output.Strip(nil, []byte(described)), '\n')); err != nil {
				return err
			}
		}
		return nil
	}}
}

// plainForm strips escapes again, since any program may have written to a log file.
type plainForm struct {
	out     io.Writer
	scanner output.Scanner
	buf     []byte
	midLine bool
}

func newPlainForm(out io.Writer) logForm { return &plainForm{out: out} }

func (f *plainForm) Write(p []byte) (int, error) {
	f.buf = f.scanner.Strip(f.buf[:0], p)
	if len(f.buf) == 0 {
		return len(p), nil
	}
	f.midLine = f.buf[len(f.buf)-1] != '\n'
	_, err := f.out.Write(f.buf)
	return len(p), err
}

func (f *plainForm) Flush() error {
	if !f.midLine {
		return nil
	}
	_, err := f.Write([]byte("\n"))
	return err
}

// mixedForm is for a durable log, which holds the stream of a structured one-shot that is no job.
type mixedForm struct {
	plain, events logForm
	structured    func() bool
	// current is the form of the line that has begun, or nil.
	current logForm
}

func newMixedForm(out io.Writer, structured func() bool) logForm {
	return &mixedForm{plain: newPlainForm(out), events: readableForm(out), structured: structured}
}

func (f *mixedForm) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if f.current == nil {
			f.current = f.plain
			if rest[0] == '{' && f.structured() {
				f.current = f.events
			}
		}
		next := "\n"
		if f.current == f.plain {
			next = "\n{"
		}
		n := bytes.Index(rest, []byte(next)) + 1
		if n == 0 {
			n = len(rest)
		}
		if _, err := f.current.Write(rest[:n]); err != nil {
			return 0, err
		}
		if rest[n-1] == '\n' {
			f.current = nil
		}
		rest = rest[n:]
	}
	return len(p), nil
}

func (f *mixedForm) Flush() error { return errors.Join(f.events.Flush(), f.plain.Flush()) }
