package spec

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"time"

	"harness/schema"
	"harness/spec/disk"
)

// Harness is a definition in force, with where it came from.
type Harness struct {
	*schema.Harness
	// File is empty for a scratchpad.
	File       string
	Line       int
	Project    string
	Scratchpad bool
	PackageDir string
	// Digest stands for the whole definition by meaning, with the values of its env file.
	Digest string
	// ExecDigest stands for what a resident executes: argv, args, workdir and environment.
	ExecDigest string
	// Waiting says that a change which git brought waits for `harness up`.
	Waiting bool
	// FileGone says that the project waits and its file is missing.
	FileGone bool

	source excerpt
	pkg    *schema.Package
	// named holds the files that it names, as they were when it was accepted.
	named map[string]*content
}

func (h *Harness) marked(w wait) *Harness {
	if !w.waiting {
		return h
	}
	marked := *h
	marked.Waiting = true
	marked.FileGone = w.fileGone
	return &marked
}

func (h *Harness) equal(other *Harness) bool {
	return h == other || h.Digest == other.Digest && h.source == other.source &&
		h.Waiting == other.Waiting && h.FileGone == other.FileGone &&
		maps.EqualFunc(h.named, other.named, (*content).equal)
}

// ReadFile reads a prompt, template or env file for a spawn, and never waits long.
// An env file that is broken, missing or half written gives its last good contents.
// So does any file that others can write.
// For a project every file gives the contents that were accepted, whatever is on disk.
func (h *Harness) ReadFile(name string) ([]byte, error) {
	accepted := h.named[name]
	if h.Project != "" {
		file := cmp.Or(accepted, absent(name))
		return file.data, file.err
	}
	if name == h.EnvFile && accepted != nil && accepted.err == nil {
		file := newContent(disk.ReadTrusted(name, maxNamed))
		_, err := file.vars()
		if err != nil || file.shorterThan(accepted) && time.Since(stat(name).Changed()) < gracePeriod {
			return accepted.data, nil
		}
		return file.data, nil
	}
	file := readAcrossSave(name)
	if file.untrusted() && accepted != nil && accepted.err == nil {
		return accepted.data, nil
	}
	return file.data, file.err
}

// readAcrossSave waits briefly for a missing file, since some editors save by moving the old one away first.
func readAcrossSave(path string) *content {
	for range 5 {
		if file := newContent(disk.ReadTrusted(path, maxNamed)); !file.missing() {
			return file
		}
		time.Sleep(10 * time.Millisecond)
	}
	return newContent(disk.ReadTrusted(path, maxNamed))
}

// Origins says where the value of each key comes from: FILE:LINE, a package,
// a scratchpad's creator, or the default.
func (h *Harness) Origins() map[string]string {
	written := h.source.positions()
	origins := map[string]string{}
	for name := range h.Values() {
		at, own := written[pathID([]string{string(schema.SectionHarness), path.Base(h.Name), name})]
		switch {
		case own && h.Scratchpad:
			origins[name] = "scratchpad"
		case own:
			origins[name] = fmt.Sprintf("%s:%d", h.File, at.line)
		case h.pkg != nil && (h.pkg.Harness[name] != nil || name == "description"):
			origins[name] = "package " + h.Source
		default:
			origins[name] = "default"
		}
	}
	return origins
}
