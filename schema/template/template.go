// Package template is the closed placeholder grammar of argv elements and
// prompt templates: {{path}}, {{path?}}, {{untrusted path}} and {{literal_open}}.
package template

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"harness/schema/internal/hint"
)

// The failures that callers tell apart.
var (
	ErrGrammar    = errors.New("template grammar error")
	ErrUnresolved = errors.New("unresolved template value")
)

// GrammarError is a placeholder that is malformed, unknown or out of place.
type GrammarError struct {
	Line  int
	Cause string
}

func (e *GrammarError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }
func (e *GrammarError) Unwrap() error { return ErrGrammar }

// Place is where a template stands, which decides the paths that it may use.
type Place int

// The places that take a template.
const (
	InArgv Place = iota
	InPrompt
	// InOptedInPrompt is the prompt of a harness with untrusted_inline = true.
	InOptedInPrompt
	// InStep is an argument of pre_run or success_check.
	InStep
)

// Ref is one placeholder.
type Ref struct {
	Path     string
	Optional bool
	Fenced   bool
	Line     int
}

// Required reports whether rendering fails when the value is absent.
func (r Ref) Required() bool { return !r.Optional && !r.Fenced }

// Template is parsed text.
type Template struct {
	// Refs holds the placeholders in order; text[i] stands before Refs[i].
	Refs []Ref
	text []string
}

const (
	literalOpen = "literal_open"
	// maxErrors bounds the errors of one template, for a file that is not meant to be one.
	maxErrors = 20
)

// Parse reads a template and returns all that is wrong with it. The template
// that comes with errors holds the sound placeholders, and is not for rendering.
func Parse(source string, place Place) (*Template, []*GrammarError) {
	t := &Template{}
	var errs []*GrammarError
	var text strings.Builder
	for line := 1; len(errs) < maxErrors; {
		before, after, found := strings.Cut(source, "{{")
		if !found {
			break
		}
		text.WriteString(before)
		line += strings.Count(before, "\n")
		ref, size, ok := scan(after)
		ref.Line = line
		line += strings.Count(after[:size], "\n")
		source = after[size:]
		if !ok {
			errs = append(errs, &GrammarError{ref.Line, malformed(after)})
		} else if ref.Path == literalOpen && ref.Required() {
			text.WriteString("{{")
		} else if cause := ref.refusal(place); cause != "" {
			errs = append(errs, &GrammarError{ref.Line, cause})
		} else {
			t.Refs = append(t.Refs, ref)
			t.text = append(t.text, text.String())
			text.Reset()
		}
	}
	t.text = append(t.text, text.String()+source)
	return t, errs
}

// scan reads the placeholder that follows a "{{", and the bytes that it takes.
func scan(s string) (ref Ref, size int, ok bool) {
	end := strings.IndexAny(s, "{}")
	if end < 0 || !strings.HasPrefix(s[end:], "}}") {
		return Ref{}, 0, false
	}
	inner := strings.TrimSpace(s[:end])
	if rest, found := strings.CutPrefix(inner, "untrusted"); found && strings.TrimSpace(rest) != rest {
		ref.Path, ref.Fenced = strings.TrimSpace(rest), true
	} else {
		ref.Path, ref.Optional = strings.CutSuffix(inner, "?")
	}
	return ref, end + 2, isPath(ref.Path)
}

func malformed(after string) string {
	after = after[:min(len(after), 256)]
	if end := strings.Index(after, "}}"); end >= 0 {
		after = after[:end+2]
	}
	return fmt.Sprintf("malformed placeholder %.48q; write {{path}}, {{path?}} or {{untrusted path}}, or {{literal_open}} for the two braces themselves", "{{"+after)
}

// refusal says why a well-formed placeholder cannot stand in place, or "".
func (r Ref) refusal(place Place) string {
	tier := TierOf(r.Path)
	switch {
	case tier == "":
		names := []string{literalOpen}
		for _, p := range Paths {
			names = append(names, p.Name)
		}
		if near := hint.Nearest(r.Path, names); near != "" {
			return fmt.Sprintf("unknown template path %q; did you mean {{%s}}?", r.Path, near)
		}
		return fmt.Sprintf("unknown template path %.64q; write {{literal_open}} for the two braces themselves", r.Path)
	case tier == Untrusted && (place == InArgv || place == InStep):
		return r.Path + " is untrusted text, which is never permitted in argv; pass {{event.file}} and read it from there"
	case tier == Untrusted && !r.Fenced:
		return fmt.Sprintf("%s is untrusted text and needs the form {{untrusted %[1]s}} with untrusted_inline = true; or have the agent read {{event.file}}", r.Path)
	case tier == Untrusted && place != InOptedInPrompt:
		return fmt.Sprintf("{{untrusted %s}} needs untrusted_inline = true; or have the agent read {{event.file}}, which is safer", r.Path)
	case tier != Untrusted && r.Fenced:
		return fmt.Sprintf("%s is not untrusted text; write {{%[1]s}}", r.Path)
	case (r.Path == "prompt" || r.Path == "prompt_file") && place == InStep:
		return fmt.Sprintf("{{%s}} is for the harness's own process; remove it", r.Path)
	case (r.Path == "prompt" || r.Path == "prompt_file") && place != InArgv:
		return fmt.Sprintf("a prompt template cannot refer to {{%s}}; it belongs in a command's argv", r.Path)
	}
	return ""
}

// Find returns the path of the first well-formed placeholder in s that names something
// in the context, or is in one of its namespaces, as a misspelt one is. It is for keys that
// take no template, where other braces, such as {{.Names}}, are only text.
func Find(s string) (path string, found bool) {
	for {
		open := strings.Index(s, "{{")
		if open < 0 {
			return "", false
		}
		if ref, _, ok := scan(s[open+2:]); ok && isOurs(ref.Path) {
			return ref.Path, true
		}
		s = s[open+1:]
	}
}

func isOurs(path string) bool {
	namespace, _, dotted := strings.Cut(path, ".")
	return slices.ContainsFunc(Paths, func(p Path) bool {
		return p.Name == path || dotted && strings.HasPrefix(p.Name, namespace+".")
	})
}

// foreignNames maps the names in other tools' placeholders to our paths.
var foreignNames = map[string]string{"workdir": "harness.workdir", "cwd": "harness.workdir", "prompt_content": "prompt"}

// FindForeign returns the first text in s that looks like a placeholder in single braces,
// such as {workdir} or {event.number}, and the path that it stands for. ${NAME} is a shell's.
func FindForeign(s string) (text, path string) {
	for at := range len(s) {
		if s[at] != '{' || at > 0 && (s[at-1] == '{' || s[at-1] == '$') {
			continue
		}
		rest := s[at+1:]
		end := strings.IndexAny(rest, "{}")
		if end < 0 || rest[end] != '}' {
			continue
		}
		name := rest[:end]
		if path := cmp.Or(foreignNames[name], name); TierOf(path) != "" {
			return "{" + name + "}", path
		}
	}
	return "", ""
}
