// Package envfile reads files of KEY=VALUE lines. Values are literal: nothing
// in them is expanded. No error quotes a value, since any line may hold a secret.
package envfile

import (
	"errors"
	"fmt"
	"strings"
)

// Error is a fault on one line of an env file.
type Error struct {
	Line  int
	Cause string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

const blanks = " \t"

// Assignment is one NAME=value of an env file.
type Assignment struct {
	Name string
	Line int

	value        string
	singleQuoted bool
}

// Parse returns the variables of an env file; of two with one name the later
// wins. Its error is an *Error.
func Parse(data []byte) (map[string]string, error) {
	all, err := assignments(data)
	if err != nil {
		return nil, err
	}
	vars := make(map[string]string, len(all))
	for name, a := range all {
		vars[name] = a.value
	}
	return vars, nil
}

// assignments returns the last assignment to each name.
func assignments(data []byte) (map[string]Assignment, error) {
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n", "\n")
	text = strings.ReplaceAll(text, "\r", "\n")
	fail := func(at int, err error) (map[string]Assignment, error) {
		return nil, &Error{Line: 1 + strings.Count(text[:at], "\n"), Cause: err.Error()}
	}
	if at := strings.IndexByte(text, 0); at >= 0 {
		return fail(at, errors.New("it holds a NUL byte; save the file as UTF-8"))
	}
	all := map[string]Assignment{}
	number := 1
	for rest := text; rest != ""; {
		line, next, _ := strings.Cut(rest, "\n")
		if isBlank(line) || strings.HasPrefix(strings.TrimLeft(line, blanks), ";") {
			rest = next
			number++
			continue
		}
		at := len(text) - len(rest)
		left, right, found := strings.Cut(line, "=")
		name := strings.Trim(left, blanks)
		if words := strings.Fields(name); len(words) == 2 && words[0] == "export" {
			name = words[1]
		}
		if !found || !isName(name) {
			return fail(at, errors.New("expected NAME=value, with a name of letters, digits and _; put quotes around a value of several lines"))
		}
		value, after, err := cutValue(rest[len(left)+1:])
		if err != nil {
			return fail(at, err)
		}
		all[name] = Assignment{Name: name, Line: number, value: value, singleQuoted: strings.HasPrefix(strings.TrimLeft(right, blanks), "'")}
		number += 1 + strings.Count(value, "\n")
		rest = after
	}
	return all, nil
}

func isBlank(line string) bool {
	line = strings.TrimLeft(line, blanks)
	return line == "" || line[0] == '#'
}

// cutValue reads the value at the start of text, and returns the lines after it.
func cutValue(text string) (value, rest string, err error) {
	if quoted := strings.TrimLeft(text, blanks); quoted != "" && (quoted[0] == '"' || quoted[0] == '\'') {
		return cutQuoted(quoted[1:], quoted[0])
	}
	value, rest, _ = strings.Cut(text, "\n")
	value, _, _ = strings.Cut(value, " #")
	value, _, _ = strings.Cut(value, "\t#")
	return strings.Trim(value, blanks), rest, nil
}

func cutQuoted(text string, quote byte) (value, rest string, err error) {
	var b strings.Builder
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == quote:
			tail, rest, _ := strings.Cut(text[i+1:], "\n")
			if !isBlank(tail) {
				return "", "", errors.New("text follows the closing quote; put the other kind of quote around the whole value")
			}
			return b.String(), rest, nil
		case quote == '"' && (strings.HasPrefix(text[i:], `\"`) || strings.HasPrefix(text[i:], `\\`)):
			i++
		}
		b.WriteByte(text[i])
	}
	return "", "", fmt.Errorf("the quote is never closed; add %c at the end of the value", quote)
}

// isName reports whether s can name a variable.
func isName(s string) bool {
	for i, c := range s {
		if c != '_' && (c < 'A' || c > 'Z') && (c < 'a' || c > 'z') && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return s != ""
}

// Expand replaces each ${VAR} in s. A variable that is missing or empty is an
// error, so that a secret is never silently blank.
func Expand(s string, vars map[string]string) (string, error) {
	return replace(s, func(name string) (string, error) {
		if vars[name] == "" {
			return "", fmt.Errorf("${%s} has no value; add %[1]s=... to the env_file", name)
		}
		return vars[name], nil
	})
}

// References returns the names of the variables that s refers to.
func References(s string) (names []string, err error) {
	_, err = replace(s, func(name string) (string, error) {
		names = append(names, name)
		return "", nil
	})
	return names, err
}

func replace(s string, lookup func(name string) (string, error)) (string, error) {
	var b strings.Builder
	for {
		before, after, found := strings.Cut(s, "${")
		b.WriteString(before)
		if !found {
			return b.String(), nil
		}
		name, rest, closed := strings.Cut(after, "}")
		if !closed || !isName(name) {
			return "", errors.New("a reference is malformed; write it as ${NAME}")
		}
		value, err := lookup(name)
		if err != nil {
			return "", err
		}
		b.WriteString(value)
		s = rest
	}
}
