package spec

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"harness/schema"
	"harness/spec/disk"
	"harness/spec/gitindex"
)

const changedByGit = "git changed it, or a file that it names"

// guard holds back the changes that git brings to a project, because a checkout may be of a stranger's branch.
type guard struct {
	// index holds git's entries for the version in force, and is nil if git could not tell.
	index gitindex.Entries
	// raw is the file of the version in force, byte for byte, which is what git hashes.
	raw []byte
	// wire says that the definitions in force came from a client and are not the file's.
	wire bool
	// needsUp says that every change waits, until `harness up` or the accepted contents come back.
	needsUp bool
	// why says what holds the changes back, or is "".
	why string

	// typed holds the versions that a person wrote and that may yet go into force, with git's entries for each.
	typed map[*version]gitindex.Entries
	// While git is at work, lockedAt says since when, and askAt when to ask it again.
	lockedAt, askAt time.Time
}

func (g *guard) accept(v *version) {
	g.index = g.typed[v]
	g.typed = nil
	if v.file != nil {
		g.raw = v.file.data
	}
}

func (s *source) waiting() bool { return s.guard != nil && s.guard.why != "" }

func (s *source) waitingProblem() schema.Problem {
	return s.problem(fmt.Sprintf("project %q: a change waits, because %s; "+
		"review it with `harness diff`, then run `harness up` there, or `harness down %[1]s`", s.project, s.guard.why))
}

func (s *source) waitForUp(why string) {
	s.guard.needsUp = true
	s.guard.why = why
	s.saved = nil
}

// guardAllows reports whether v, which was read from file, may go into force.
func (c *config) guardAllows(s *source, v *version, file *content) bool {
	g := s.guard
	_, typed := g.typed[v]
	switch {
	case (c.asIfUp || s.overlay != nil) && v.file != nil:
		g.why = ""
		return true
	case g.wire && v.file == nil:
		g.why = ""
	case g.wire:
		g.why = "the definitions in force came through the API and are not this file's"
	case s.good.file == nil:
		g.why = "the copy of what was accepted is lost"
	case v == s.good:
		if !bytes.Equal(g.raw, file.data) {
			g.raw = file.data // only line ends or a byte-order mark differ
			s.saved = nil
		}
		if g.why != "" {
			c.endWait(s)
		}
		return g.why == ""
	case g.needsUp:
	case v.file == nil:
		if s.whole {
			s.waitForUp("it was removed")
		}
	default:
		return typed || c.judge(s, v)
	}
	return false
}

// endWait takes new index entries, now that the accepted contents are on disk again.
func (c *config) endWait(s *source) {
	answer, err := c.askGit(s, s.good, nil)
	if gitIsBusy(err) {
		return
	}
	s.guard.index = answer.entries
	s.guard.needsUp = false
	s.guard.why = ""
	s.saved = nil
}

// judge asks git who made a change, and reports whether it was typed.
func (c *config) judge(s *source, v *version) bool {
	g := s.guard
	answer, err := c.askGit(s, v, g.index)
	switch {
	case gitIsBusy(err):
		if errors.Is(err, gitindex.ErrLocked) && (c.files.mode == onDemand || c.files.now.Sub(g.lockedAt) > gracePeriod) {
			g.why = err.Error()
		}
	case err != nil:
		s.waitForUp("git cannot say who changed it (" + cause(err) + ")")
	case g.index == nil:
		s.waitForUp("git could not be asked about it when it was accepted")
	case answer.brought:
		s.waitForUp(changedByGit)
	default:
		typed := map[*version]gitindex.Entries{v: answer.entries}
		for _, earlier := range s.skipped {
			typed[earlier] = g.typed[earlier]
		}
		g.typed = typed
		g.why = ""
		return true
	}
	return false
}

func gitIsBusy(err error) bool {
	return errors.Is(err, gitindex.ErrLocked) || errors.Is(err, disk.ErrBusy)
}

// gitAnswer holds the index entries that go with a version, and says whether git changed the accepted files.
type gitAnswer struct {
	entries gitindex.Entries
	brought bool
}

// askGit compares with the entries in earlier. While git is at work it fails, and sets a retry.
func (c *config) askGit(s *source, v *version, earlier gitindex.Entries) (gitAnswer, error) {
	g := s.guard
	now := c.files.now
	if c.files.mode == onSave && now.Before(g.askAt) {
		s.retryBy(g.askAt)
		return gitAnswer{}, disk.ErrBusy
	}
	accepted := s.good.namedData()
	accepted[s.path] = g.raw
	answer, err := disk.Within(filepath.Join(s.dir, ".git"), gitindex.Timeout, func() (gitAnswer, error) {
		index, err := readIndex(v, earlier)
		if err != nil {
			return gitAnswer{}, err
		}
		brought, err := index.Brought(earlier, accepted)
		return gitAnswer{entries: index.Entries, brought: brought}, err
	})
	if !gitIsBusy(err) {
		g.lockedAt = time.Time{}
		return answer, err
	}
	g.lockedAt = earliest(g.lockedAt, now)
	g.askAt = backOff(g.lockedAt, now)
	s.retryBy(g.askAt)
	return answer, err
}

// namedData returns the contents of the named files that could be read.
func (v *version) namedData() map[string][]byte {
	data := map[string][]byte{}
	for path, file := range v.named {
		if file.err == nil {
			data[path] = file.data
		}
	}
	return data
}

// readIndex returns the index entries that go with a version. It reads the files
// again afterwards, so as not to return the entries of a checkout that came in between.
func readIndex(v *version, earlier gitindex.Entries) (gitindex.Index, error) {
	named := v.namedData()
	index, err := gitindex.Read(append(slices.Collect(maps.Keys(named)), v.path), earlier)
	if err != nil {
		return gitindex.Index{}, err
	}
	for path, want := range named {
		if data, err := disk.ReadNow(path, maxNamed); err != nil || !bytes.Equal(data, want) {
			return gitindex.Index{}, disk.ErrBusy
		}
	}
	if v.file.untrusted() {
		return index, nil // nothing was taken from it
	}
	again := newContent(disk.ReadNow(v.path, maxConfig))
	if (again.err == nil) != (v.file.err == nil) || again.text() != v.file.text() {
		return gitindex.Index{}, disk.ErrBusy
	}
	return index, nil
}
