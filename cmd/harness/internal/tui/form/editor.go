package form

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"
	"github.com/kballard/go-shellquote"
)

// edited is what the person's editor made of a field's text.
type edited struct {
	field *field
	text  string
	err   error
}

// openEditor replaces huh's own, which turns tabs into blanks and hides failures.
func openEditor(f *field) tea.Cmd {
	failed := func(err error) tea.Cmd { return func() tea.Msg { return edited{err: err} } }
	argv, err := shellquote.Split(cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"), "vi"))
	if err != nil || len(argv) == 0 {
		return failed(errors.New("$EDITOR is not a command"))
	}
	value, err := f.value()
	if err != nil {
		return failed(err)
	}
	file, err := os.CreateTemp("", "harness-prompt-*.md")
	if err != nil {
		return failed(err)
	}
	text, _ := value.(string)
	if _, err := file.WriteString(text); errors.Join(err, file.Close()) != nil {
		_ = os.Remove(file.Name())
		return failed(errors.New("cannot write " + file.Name()))
	}
	return tea.ExecProcess(exec.Command(argv[0], append(argv[1:], file.Name())...), func(err error) tea.Msg {
		defer os.Remove(file.Name())
		data, readErr := os.ReadFile(file.Name())
		if !utf8.Valid(data) {
			readErr = errors.New("it saved text that is not UTF-8")
		}
		return edited{f, string(data), cmp.Or(err, readErr)}
	})
}

func (f *Form) takeEdited(e edited) {
	if e.err != nil {
		f.refusal = "The editor changed nothing: " + e.err.Error()
		return
	}
	if e.text == "" {
		e.field.set(nil)
	} else {
		e.field.set(e.text)
	}
	f.setFocus(e.field)
}
