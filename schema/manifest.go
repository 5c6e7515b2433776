package schema

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Pin is the value of a source key: STABLE/NAME@SHA.
type Pin struct{ Stable, Name, SHA string }

func (p Pin) String() string { return p.Stable + "/" + p.Name + "@" + p.SHA }

// Dir returns the pin's folder in the store of installed packages.
func (p Pin) Dir(store string) string { return filepath.Join(store, p.Stable, p.Name, p.SHA) }

// SamePackage reports whether source pins this package, at any commit.
func (p Pin) SamePackage(source string) bool {
	return strings.HasPrefix(source, p.Stable+"/"+p.Name+"@")
}

// ParsePin reads a pin. Each part of it is safe as the name of a directory.
func ParsePin(source string) (Pin, error) {
	var p Pin
	var rest string
	p.Stable, rest, _ = strings.Cut(source, "/")
	p.Name, p.SHA, _ = strings.Cut(rest, "@")
	isCommit := (len(p.SHA) == 40 || len(p.SHA) == 64) && strings.Trim(p.SHA, "0123456789abcdef") == ""
	if CheckName(p.Stable) != nil || CheckName(p.Name) != nil || !isCommit {
		return Pin{}, fmt.Errorf("%.200q is not STABLE/NAME@SHA with a whole commit id; `harness package install` writes it for you", source)
	}
	return p, nil
}

func checkPin(source string) error {
	_, err := ParsePin(source)
	return err
}

// Package is a valid package.toml.
type Package struct {
	Name        string
	Version     string
	Description string
	// Dir is the package's folder, the value of {{package.dir}}.
	Dir string
	// Harness is the [harness] table, with its paths made absolute.
	Harness Table
}

// DecodeManifest validates the package.toml of the folder ctx.Dir. Rules that
// depend on how the harness is fired wait until a table pins it.
func DecodeManifest(root Table, ctx Context) (*Package, []Problem) {
	ctx.Origin = Manifest
	f := newFile(root, &ctx)
	p := &Package{}
	f.single(SectionPackage, func(d *decoder) { d.fill(SectionPackage, p) })
	f.single(SectionHarness, func(d *decoder) {
		h := d.harness(p.Name)
		d.checkInside(h)
		p.Dir, p.Harness = ctx.Dir, maps.Clone(d.table)
		for key, path := range map[string]string{"prompt_file": h.PromptFile, "prompt_template_file": h.PromptTemplateFile} {
			if path != "" {
				p.Harness[key] = path
			}
		}
	})
	if len(f.problems) > 0 {
		return nil, f.problems
	}
	return p, nil
}

// checkInside refuses an argument that climbs out of {{package.dir}}.
func (d *decoder) checkInside(h *Harness) {
	for i, arg := range h.Argv {
		for _, after := range strings.Split(arg, "package.dir")[1:] {
			rest, closed := strings.CutPrefix(strings.TrimLeft(after, "? \t\r\n"), "}}")
			if closed && strings.HasPrefix(rest, "/") && !filepath.IsLocal("."+rest) {
				d.fail("argv", "argv[%d]: %q leaves the package; name a file inside its folder", i, arg)
			}
		}
	}
}

// inherit lays the table over the manifest of the package that it pins.
func (d *decoder) inherit() {
	if !d.has("source") || d.ctx.Origin == Manifest {
		return
	}
	source, _ := d.table["source"].(string)
	var p *Package
	if checkPin(source) == nil { // a malformed one is reported with the other keys
		err := errors.New("packages are not available here; declare this harness in the global file or a drop-in")
		if d.ctx.Package != nil {
			p, err = d.ctx.Package(source)
		}
		if err != nil {
			d.fail("source", "source: %v", err)
		}
	}
	if p == nil {
		d.broken = append(append(d.broken, "harness", "argv", "transcripts"), promptKeys...)
		return
	}
	// A prompt of the table's own replaces the package's, whichever key each uses.
	ownPrompt := slices.ContainsFunc(promptKeys, d.has)
	d.table = maps.Clone(d.table)
	for key, v := range p.Harness {
		if !d.has(key) && (!ownPrompt || !slices.Contains(promptKeys, key)) {
			d.table[key], d.inherited = v, append(d.inherited, key)
		}
	}
	if !d.has("description") || d.table["description"] == "" {
		d.table["description"] = p.Description
	}
}
