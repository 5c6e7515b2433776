package edit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"harness/schema"
	"harness/spec"
	"harness/spec/outline"
)

// ErrNotDeclared says that no file has the table.
var ErrNotDeclared = errors.New("is not declared")

// Table is one table as its file had it when it was opened.
type Table struct {
	spec.Source
	// Header is the table's path, such as harness.web.
	Header []string
	// Values is as written, and nil for a table that is not written yet.
	Values schema.Table

	options spec.Options
	data    []byte
}

// Section is the kind of table.
func (t *Table) Section() schema.Section { return schema.Section(t.Header[0]) }

// Effective returns the table's values with its defaults and its package's, or nil if it is invalid.
func (t *Table) Effective() schema.Table {
	doc, problems := schema.Decode(With(nil, Change{t.Header, With(t.Values)}), t.Context)
	if len(problems) > 0 {
		return nil
	}
	switch name := t.Header[len(t.Header)-1]; t.Section() {
	case schema.SectionDaemon:
		return doc.Daemon.Values()
	case schema.SectionServer:
		return doc.Server.Values()
	case schema.SectionWebhook:
		return doc.Webhooks[name].Values()
	case schema.SectionChannel:
		return doc.Channels[name].Values()
	case schema.SectionNotify:
		return doc.Notifiers[name].Values()
	case schema.SectionProfile:
		return doc.Profiles[name].Values()
	case schema.SectionPrice:
		return doc.Prices[name].Values()
	}
	return slices.Collect(maps.Values(doc.Harnesses))[0].Values()
}

// CheckKey refuses a key that no such table has, in the validator's words.
func (t *Table) CheckKey(name string) error {
	if _, known := schema.Lookup(t.Section(), name); known {
		return nil
	}
	path := slices.Concat(t.Header, []string{name})
	_, problems := schema.Decode(With(nil, Change{path, ""}), t.Context)
	if i := slices.IndexFunc(problems, func(p schema.Problem) bool { return slices.Equal(p.Key, path) }); i >= 0 {
		return problems[i]
	}
	return nil
}

// Open finds a table in the file that declares it, whether or not that file is
// valid. A name is a harness's (web, or PROJECT/web) or else a header
// (webhook.ci, daemon); in brackets it is only a header. A file, if given, is
// the only one looked at. [daemon] and [server] open even if they are not written.
func Open(o spec.Options, name, file string) (*Table, error) {
	project, headers := parseName(name)
	sources, err := sourcesFor(o, project, file)
	if err != nil {
		return nil, err
	}
	var unread error
	for _, header := range headers {
		var found []*Table
		for _, s := range sources {
			t := &Table{Source: s, Header: header, options: o}
			if err := t.load(); err != nil {
				unread = cmp.Or(unread, err)
			} else if t.Values != nil {
				found = append(found, t)
			}
		}
		switch {
		case len(found) > 1:
			return nil, fmt.Errorf("[%s] stands in both %s and %s; choose one with --file",
				Key(header...), found[0].Path, found[1].Path)
		case len(found) == 1:
			return found[0], nil
		case len(header) == 1:
			t := &Table{Source: sources[0], Header: header, options: o}
			return t, t.load()
		}
	}
	if unread != nil {
		return nil, fmt.Errorf("%q is in no file that can be read; mend this one in an editor:\n%w", name, unread)
	}
	return nil, fmt.Errorf("%q %w in %s", name, ErrNotDeclared, describeSources(sources))
}

// Create prepares a new table in file, or else in the global file or its
// project's. Nothing is written before Save.
func Create(o spec.Options, name, file string) (*Table, error) {
	project, headers := parseName(name)
	sources, err := sourcesFor(o, project, file)
	if err != nil {
		return nil, err
	}
	// A bare "server" is a harness here, since [server] needs no adding.
	header := headers[len(headers)-1]
	if len(header) == 1 {
		header = headers[0]
	}
	t := &Table{Source: sources[0], Header: header, options: o}
	if err := t.load(); err != nil {
		return nil, err
	}
	if t.Values != nil {
		return nil, fmt.Errorf("[%s] is already declared in %s; change it, or choose another name", Key(header...), t.Path)
	}
	return t, nil
}

// parseName returns the headers that a name may stand for, the likeliest first.
func parseName(name string) (project string, headers [][]string) {
	if inner, ok := strings.CutPrefix(name, "["); ok {
		name = strings.TrimSuffix(inner, "]")
	} else {
		headers = [][]string{{string(schema.SectionHarness), name}}
	}
	first, rest, dotted := strings.Cut(name, ".")
	if section := schema.Section(first); slices.Contains(schema.Global.Sections(), section) && section.Named() == dotted {
		if !dotted {
			return "", append(headers, []string{first})
		}
		return "", append(headers, []string{first, strings.Trim(rest, `"`)})
	}
	if project, short, ok := strings.Cut(name, "/"); ok {
		return project, [][]string{{string(schema.SectionHarness), short}}
	}
	return "", [][]string{{string(schema.SectionHarness), name}}
}

// sourcesFor returns at least one file.
func sourcesFor(o spec.Options, project, file string) ([]spec.Source, error) {
	sources, _ := spec.Files(o)
	if file != "" {
		if i := slices.IndexFunc(sources, func(s spec.Source) bool { return spec.SameFile(s.Path, file) }); i >= 0 {
			return sources[i : i+1], nil
		}
		// It is a new drop-in or a project that is not up; Save refuses a file that nothing reads.
		s := spec.Source{Path: file, Context: sources[0].Context}
		s.Context.Dir = filepath.Dir(file)
		s.Context.Origin = schema.DropIn
		if filepath.Base(file) == spec.ProjectFile {
			s.Context.Origin = schema.Project
		}
		return []spec.Source{s}, nil
	}
	sources = slices.DeleteFunc(sources, func(s spec.Source) bool { return s.Context.Project != project })
	if len(sources) == 0 {
		return nil, fmt.Errorf("no project %q is up; run `harness up` in it, or name its file with --file", project)
	}
	return sources, nil
}

func describeSources(sources []spec.Source) string {
	if len(sources) > 1 {
		return sources[0].Path + " or a drop-in"
	}
	return sources[0].Path
}

// load parses a file only if its outline may hold the table.
func (t *Table) load() (err error) {
	if t.data, err = read(t.Path); err != nil {
		return err
	}
	mentioned := false
	err = outline.Walk(string(t.data), func(path []string, _ int) { mentioned = mentioned || under(path, t.Header) })
	if err == nil && !mentioned {
		return nil
	}
	root, problem := spec.Parse(t.Path, t.data)
	if problem != nil {
		return problem
	}
	value := Get(root, t.Header...)
	t.Values, _ = value.(schema.Table)
	if t.Values == nil && value != nil {
		return fmt.Errorf("%s: %s is not a table; mend it in an editor", t.Path, Key(t.Header...))
	}
	return nil
}
