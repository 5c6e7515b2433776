package edit

import (
	"bytes"
	"slices"
	"strings"

	"harness/schema"
	"harness/spec"
)

// Invalid lists the errors that an edit would have brought. Their places are in the edited text.
type Invalid []schema.Problem

func (problems Invalid) Error() string {
	lines := []string{"nothing was written, because the change would bring these errors:"}
	for _, p := range problems {
		lines = append(lines, p.Error())
	}
	return strings.Join(lines, "\n")
}

// Saved is what came of an edit.
type Saved struct {
	File string
	// Changed is false if the file said so already.
	Changed bool
	// Errors holds those that the file had before and still has; they keep it from applying.
	Errors []schema.Problem
	// Warnings holds those that the edit brought.
	Warnings []schema.Problem
	// Watched says that a daemon applies a save without being asked.
	Watched bool
}

// Save makes changes whose paths start at the table; an empty path is the table
// itself. The whole configuration is validated first, and the edit is refused
// as Invalid if it adds an error: those that were there may be mended one by one.
func (t *Table) Save(changes ...Change) (Saved, error) {
	rooted := make([]Change, len(changes))
	for i, c := range changes {
		rooted[i] = Change{slices.Concat(t.Header, c.Path), c.Value}
	}
	saved := Saved{File: t.Path}
	data, err := apply(t.Path, t.data, rooted...)
	if err != nil || bytes.Equal(data, t.data) {
		return saved, err
	}
	after := spec.Load(t.options, &spec.Overlay{As: t.Path, Content: data})
	if len(after.Errors)+len(after.Warnings) > 0 {
		var old *spec.Overlay
		if t.data != nil {
			old = &spec.Overlay{As: t.Path, Content: t.data}
		}
		before := spec.Load(t.options, old)
		if brought := added(before.Errors, after.Errors); len(brought) > 0 {
			return saved, Invalid(brought)
		}
		saved.Warnings = added(before.Warnings, after.Warnings)
		saved.Errors = slices.DeleteFunc(after.Errors, func(p schema.Problem) bool { return p.File != t.Path })
	}
	if err := replaceFile(t.Path, t.data, data); err != nil {
		return Saved{File: t.Path}, err
	}
	saved.Changed = true
	saved.Watched = after.Daemon.WatchConfig
	return saved, nil
}

// added leaves lines out of the comparison, since an edit moves them.
func added(before, after []schema.Problem) (problems []schema.Problem) {
	known := map[[2]string]bool{}
	for _, p := range before {
		known[[2]string{p.File, p.Message}] = true
	}
	for _, p := range after {
		if !known[[2]string{p.File, p.Message}] {
			problems = append(problems, p)
		}
	}
	return problems
}
