package server

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"harness/cmd/harness/internal/api"
	"harness/reconcile"
	"harness/runtime/output"
	"harness/schema"
	"harness/schema/envfile"
	"harness/spec"
)

func (s *Server) review(_ *http.Request, p api.Project) (api.Review, error) {
	found, err := s.Loader.Review(p.Name, p.Root, p.Harnesses)
	if err != nil {
		return api.Review{}, err
	}
	current := s.Controller.Snapshot()
	masker := reconcile.ReviewMasker(current, found.Snapshot)
	out := api.Review{
		InForce:   found.InForce,
		Harnesses: tableChanges(masker, &spec.Snapshot{}, found.Snapshot, p.Name),
		Changes:   []api.TableChange{},
		Digest:    found.Digest,
	}
	if found.Registered {
		out.Changes = tableChanges(masker, current, found.Snapshot, p.Name)
	}
	defs := slices.Collect(maps.Values(found.Snapshot.Harnesses))
	out.Files, err = namedFiles(masker, defs)
	return out, err
}

// namedFiles returns each prompt, template and env file of the harnesses once, masked.
func namedFiles(m *output.Masker, defs []*spec.Harness) ([]api.NamedFile, error) {
	files := []api.NamedFile{}
	for _, h := range defs {
		if path := cmp.Or(h.PromptFile, h.PromptTemplateFile); path != "" {
			data, err := h.ReadFile(path)
			if err != nil {
				return nil, err
			}
			files = append(files, api.NamedFile{Path: path, Text: m.String(schema.PromptText(data))})
		}
		if h.EnvFile != "" {
			text, err := envFileText(m, h)
			if err != nil {
				return nil, err
			}
			files = append(files, api.NamedFile{Path: h.EnvFile, Text: text})
		}
	}
	slices.SortFunc(files, func(a, b api.NamedFile) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Text, b.Text))
	})
	return slices.Compact(files), nil
}

// envFileText lists the variables that the process gets. It leaves out comments, which may hold old secrets.
func envFileText(m *output.Masker, h *spec.Harness) (string, error) {
	data, err := h.ReadFile(h.EnvFile)
	if err != nil {
		return "", err
	}
	vars, err := envfile.Parse(data)
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		value := m.String(vars[name])
		if output.IsSecretName(name) {
			value = output.Redacted
		}
		fmt.Fprintf(&text, "%s=%q\n", name, value)
	}
	return text.String(), err
}
