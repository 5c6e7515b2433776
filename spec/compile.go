package spec

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"harness/schema"
	"harness/spec/disk"
	"harness/spec/outline"
)

// key names a table. [daemon], [server] and [project] have no Name.
type key = schema.Ref

// keyOf returns the table that a path from a file's root lies in, if it reaches one.
func keyOf(path []string) (k key, whole bool) {
	k.Section = schema.Section(path[0])
	switch {
	case k.Section == schema.SectionDaemon, k.Section == schema.SectionServer, k.Section == schema.SectionProject:
		return k, true
	case len(path) > 1:
		k.Name = path[1]
	}
	return k, k.Name != ""
}

// subject names a table as problems do.
func subject(k key) string {
	if k.Name == "" {
		return string(k.Section)
	}
	return fmt.Sprintf("%s %.130q", k.Section, k.Name)
}

// version is the text of a file at one time, validated by itself.
type version struct {
	text     string
	missing  bool
	pieces   []*piece
	tables   tables
	last     key // the table that a cut would shorten first
	problems []schema.Problem
	// busy says that a file which it names was being written.
	busy bool
}

// piece is a validated excerpt. It passes from one version to
// the next for as long as its text and the files that it names stay the same.
type piece struct {
	excerpt
	file     *file
	tables   tables
	last     key
	problems []schema.Problem
	warnings []schema.Problem
	named    map[string]checksum
	// files holds the named files themselves, for a project only.
	files accepted
	// unchecked says that it was restored although a file that it names is wrong.
	unchecked bool
	busy      bool
	// keys is made when a problem between tables is first placed here.
	keys positions
}

// place locates a problem that was found after the piece was validated.
func (p *piece) place(problem schema.Problem) schema.Problem {
	if p.keys == nil {
		p.keys = p.positions()
	}
	return p.keys.locate(p.excerpt, problem)
}

type tables map[key]*table

// table is one valid table. The field that its section calls for is set.
type table struct {
	piece *piece
	at    position
	keys  int // how many are written

	harness *Harness
	webhook *Webhook
	channel *Channel
	notify  *Notify
	profile *schema.Profile
	price   *schema.Price
	daemon  *schema.Daemon
	server  *schema.Server
}

// compile validates a file's text. When restoring, what is wrong only with the
// files that it names is let through.
func (c *config) compile(f *file, text string, from library, restoring bool) *version {
	reusable := func(p *piece) bool { return len(p.problems) == 0 && !p.unchecked && p.upToDate(from) }
	if good := f.good; !good.missing && good.text == text && !slices.ContainsFunc(good.pieces, func(p *piece) bool { return !reusable(p) }) {
		return good
	}
	known := make(map[string]*piece, len(f.good.pieces))
	for _, v := range []*version{f.good, f.next} {
		for i := 0; v != nil && i < len(v.pieces); i++ {
			known[v.pieces[i].text] = v.pieces[i]
		}
	}
	excerpts := split(f.path, text)
	v := &version{text: text, pieces: make([]*piece, len(excerpts)), tables: make(tables, len(excerpts))}
	var changed []int
	for i, e := range excerpts {
		if p := known[e.text]; p != nil && reusable(p) {
			v.pieces[i] = p.movedTo(e.first)
		} else {
			changed = append(changed, i)
		}
	}
	inParallel(changed, func(i int) {
		p := c.compilePiece(f, excerpts[i], from, false)
		if restoring && len(p.problems) > 0 {
			named := p.named
			p = c.compilePiece(f, excerpts[i], from, true)
			p.named = named
		}
		v.pieces[i] = p
	})
	for _, p := range v.pieces {
		maps.Copy(v.tables, p.tables)
		v.problems = append(v.problems, p.problems...)
		v.last, v.busy = p.last, v.busy || p.busy
	}
	return v
}

// inParallel spreads many items over the processors, and does a few in place.
func inParallel[T any](items []T, do func(T)) {
	const worthAWorker = 8
	var next atomic.Int64
	work := func() {
		for i := next.Add(1); i <= int64(len(items)); i = next.Add(1) {
			do(items[i-1])
		}
	}
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(items)/worthAWorker, 8) - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
}

func (c *config) compilePiece(f *file, e excerpt, from library, unchecked bool) *piece {
	// A piece outlives its version, and must not keep all of that text in memory.
	e.text = strings.Clone(e.text)
	p := &piece{excerpt: e, file: f, unchecked: unchecked}
	root, problem := e.parse()
	if problem != nil {
		p.problems = []schema.Problem{*problem}
		return p
	}
	r := resolver{piece: p, from: from, packages: c.Packages}
	doc, problems := schema.Decode(root, c.context(f, &r))
	r.problems = problems
	r.resolve(root, doc)
	p.problems, p.warnings = e.locate(r.problems), e.locate(doc.Warnings)
	p.measure()
	return p
}

func (c *config) context(f *file, r *resolver) schema.Context {
	ctx := schema.Context{Origin: f.origin, Dir: f.dir, Home: c.Home, WorkRoot: c.Work, Package: r.pinned}
	if f.project != nil {
		ctx.Project = f.project.Name
	}
	if !r.unchecked {
		ctx.ReadFile = func(path string) ([]byte, error) {
			got := r.read(path)
			return got.data, got.err
		}
	}
	return ctx
}

// read notes that the piece depends on a file.
func (r *resolver) read(path string) *content {
	got := r.from.read(path)
	if r.named == nil {
		r.named = map[string]checksum{}
	}
	r.named[path], r.busy = got.sum, r.busy || errors.Is(got.err, disk.ErrBusy)
	if r.file.origin == schema.Project && got.err == nil {
		if r.files == nil {
			r.files = accepted{}
		}
		r.files[path] = got.data
	}
	return got
}

func (r *resolver) pinned(source string) (*schema.Package, error) {
	pin, err := schema.ParsePin(source)
	if err != nil {
		return nil, err
	}
	// Watching the manifest applies a pin whose package is installed only later.
	r.read(filepath.Join(pin.Dir(r.packages), ManifestFile))
	pkg, err := ReadPackage(r.packages, pin)
	if err == nil {
		if r.pins == nil {
			r.pins = map[string]*schema.Package{}
		}
		r.pins[source] = pkg
	}
	return pkg, err
}

// measure finds where each table starts and how many keys it has.
func (p *piece) measure() {
	at := cursor{excerpt: p.excerpt}
	_ = outline.Walk(p.text, func(path []string, offset int) {
		k := p.file.keyOf(path)
		t := p.tables[k]
		if t == nil {
			return
		}
		if t.keys == 0 {
			t.at = at.seek(offset)
			if t.harness != nil {
				t.harness.Line = t.at.line
			}
		}
		t.keys++
		p.last = k
	}) // the text has been parsed, so it has an outline
}

// keyOf gives a project's harness its full name.
func (f *file) keyOf(path []string) key {
	k, _ := keyOf(path)
	if f.project != nil && k.Section == schema.SectionHarness {
		k.Name = f.project.Name + "/" + k.Name
	}
	return k
}

func (p *piece) upToDate(from library) bool {
	for path, sum := range p.named {
		if from.sum(path) != sum {
			return false
		}
	}
	return true
}

// movedTo returns the piece as it stands after lines came or went above it.
func (p *piece) movedTo(first int) *piece {
	shift := first - p.first
	if shift == 0 {
		return p
	}
	moved := *p
	moved.keys = nil
	moved.first, moved.tables, moved.warnings = first, make(tables, len(p.tables)), slices.Clone(p.warnings)
	for i := range moved.warnings {
		moved.warnings[i].Line += shift
	}
	for k, old := range p.tables {
		t := *old
		t.piece, t.at.line = &moved, t.at.line+shift
		if old.harness != nil {
			h := *old.harness
			h.Line, h.source, t.harness = t.at.line, moved.excerpt, &h
		}
		moved.tables[k] = &t
	}
	return &moved
}
