package spec

import (
	"errors"
	"slices"
	"strings"
	"time"

	"harness/schema"
	"harness/spec/lastgood"
)

// maxSkipped bounds source.skipped.
const maxSkipped = 4

// source is one origin of definitions: the global file, a drop-in, a project's file or a scratchpad.
type source struct {
	location
	// guard is set for a project.
	guard *guard
	// overlay, if not nil, is read in place of the file.
	overlay *content

	// good is the version in force, and saved its last-good copy once that is made.
	good  *version
	saved *lastgood.Copy
	// latest is the version last read, and whole says that its save counts as finished.
	latest *version
	whole  bool
	// next is latest, if that differs from good and is ready to be accepted or rejected.
	next *version
	// skipped holds the last few valid versions that looked cut short, oldest first.
	skipped []*version

	problems []schema.Problem
	// retryAt is when to examine it again even if there is no event.
	retryAt time.Time
	// heldUntil is set while latest, or a file that it names, is held back because it may be half written.
	heldUntil time.Time
}

func newSource(at location) *source {
	s := &source{location: at, good: &version{location: at}}
	if at.origin == schema.Project {
		s.guard = &guard{}
	}
	return s
}

func (s *source) retryBy(at time.Time) { s.retryAt = earliest(s.retryAt, at) }

func (s *source) holdUntil(at time.Time) {
	s.heldUntil = at
	s.retryBy(at)
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// accept puts a version in force.
func (s *source) accept(v *version) {
	s.good = v
	s.saved = nil
	s.skipped = nil
	if v == s.next {
		s.next = nil
		s.problems = nil
	}
	if s.guard != nil {
		s.guard.accept(v)
	}
}

// examine reads a source and sets its next version. It changes no other source, so many can be examined at once.
func (c *config) examine(s *source) {
	s.next = nil
	s.retryAt = time.Time{}
	s.heldUntil = time.Time{}
	file := c.readSource(s)
	v := c.versionOf(s, file.content)
	s.latest = v
	transient, tooEarly := c.scheduleRetries(s, v, file)
	if tooEarly {
		return
	}
	s.whole = !c.files.now.Before(file.wholeAt)
	if !s.whole && (len(s.skipped) > 0 || s.guard != nil && v.file == nil) {
		s.retryBy(file.wholeAt)
	}
	switch {
	case s.guard != nil && !transient && !c.guardAllows(s, v, file.content):
		s.problems = nil
	case v == s.good && v.valid():
		s.problems = nil
		s.skipped = nil
	case v.valid() && !s.whole && cutShort(s.good, v):
		s.holdUntil(file.wholeAt)
		if len(v.tables) > 0 && !slices.Contains(s.skipped, v) {
			s.skipped = append(s.skipped[max(0, len(s.skipped)+1-maxSkipped):], v)
		}
	default:
		s.next = v
	}
}

func (c *config) readSource(s *source) reading {
	switch {
	case s.overlay != nil:
		return reading{content: s.overlay}
	case s.origin == schema.DropIn:
		return c.files.read(s.path, dropInFile)
	case s.origin == schema.Project:
		return c.files.read(s.path, projectFile)
	}
	return c.files.read(s.path, configFile)
}

// versionOf decodes a file, unless neither it nor a file that it names has changed.
func (c *config) versionOf(s *source, file *content) *version {
	if link, ok := errors.AsType[danglingLink](file.err); ok && len(s.good.tables) == 0 {
		return &version{location: s.location, file: file, problems: []schema.Problem{s.problem(link.Error())}}
	}
	read := func(path string) *content { return c.readNamed(s, path) }
	for _, known := range []*version{s.good, s.latest} {
		if known != nil && known.madeFrom(file, read) {
			return known
		}
	}
	return c.decoder(s, read).decode(file)
}

func (c *config) readFromDisk(path string) *content { return c.files.read(path, namedFile).content }

func (c *config) decoder(s *source, read func(path string) *content) decoder {
	return decoder{location: s.location, options: &c.Options, read: read}
}

func (v *version) madeFrom(file *content, read func(path string) *content) bool {
	if v.file == nil || file.missing() {
		return v.file == nil && file.missing()
	}
	sameText := v.file.err == nil && file.err == nil && v.file.text() == file.text()
	if !sameText && !v.file.equal(file) {
		return false
	}
	for path, old := range v.named {
		if !read(path).equal(old) {
			return false
		}
	}
	return true
}

// readNamed reads a file that a source names. While that may be half written, it gives the contents in force.
func (c *config) readNamed(s *source, path string) *content {
	file := c.files.read(path, namedFile)
	old := s.good.named[path]
	if old != nil && c.files.now.Before(file.wholeAt) && file.shorterThan(old) {
		return old
	}
	return file.content
}

// scheduleRetries asks for another look at each file of a version that is busy, stuck or held back. It
// reports whether the version has a transient error, and whether it is too early to show that.
func (c *config) scheduleRetries(s *source, v *version, file reading) (transient, tooEarly bool) {
	note := func(file reading) {
		s.retryBy(file.retryAt)
		if file.transient() {
			transient = true
			tooEarly = tooEarly || c.files.now.Before(file.wholeAt)
		}
	}
	note(file)
	for path, used := range v.named {
		if named := c.files.read(path, namedFile); used.equal(named.content) {
			note(named)
		} else {
			s.holdUntil(earliest(named.retryAt, named.wholeAt))
		}
	}
	return transient, tooEarly
}

// cutShort reports whether v could be the first part of a longer text: it lacks
// the table that ended the version in force, or the end of its own last table.
func cutShort(good, v *version) bool {
	if len(good.tables) == 0 {
		return false
	}
	if v.file == nil || good.last != (key{}) && v.tables[good.last] == nil || v.size(v.last) < good.size(v.last) {
		return true
	}
	return isStrictPrefix(v, good)
}

func isStrictPrefix(a, b *version) bool {
	return a.file != nil && b.file != nil &&
		len(a.file.text()) < len(b.file.text()) && strings.HasPrefix(b.file.text(), a.file.text())
}

func (v *version) size(k key) int {
	if t := v.tables[k]; t != nil {
		return t.size
	}
	return 0
}

// earlierSaves returns, newest first, the skipped versions that were saves of
// their own, and not the beginning of the rejected one that followed them.
func (s *source) earlierSaves() (saves []*version) {
	if isStrictPrefix(s.next, s.good) {
		return nil
	}
	for _, v := range slices.Backward(s.skipped) {
		continued := v == s.next
		for k, old := range s.good.tables {
			continued = continued || v.size(k) < min(old.size, s.next.size(k))
		}
		if !continued {
			saves = append(saves, v)
		}
	}
	return saves
}

// withNewNamedFiles returns the version in force with each changed named file that adds no problem,
// so that an error elsewhere in a file does not hold up a new secret.
func (c *config) withNewNamedFiles(s *source) *version {
	v := s.good
	for changed, old := range s.good.named {
		file := c.readNamed(s, changed)
		if named := c.files.read(changed, namedFile); !file.equal(named.content) {
			s.retryBy(earliest(named.retryAt, named.wholeAt))
		}
		if file.err != nil || file.equal(old) {
			continue
		}
		d := c.decoder(s, func(path string) *content {
			if known := v.named[path]; known != nil && path != changed {
				return known
			}
			return c.readNamed(s, path)
		})
		d.lenient = true
		next := d.decode(v.file)
		isNew := func(p schema.Problem) bool { return !slices.ContainsFunc(v.problems, sameProblemAs(p)) }
		if !slices.ContainsFunc(next.problems, isNew) {
			v = next
		}
	}
	return v
}

func sameProblemAs(p schema.Problem) func(schema.Problem) bool {
	return func(other schema.Problem) bool { return compareProblems(p, other) == 0 }
}
