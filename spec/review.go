package spec

import (
	"path/filepath"

	"harness/schema"
)

// Review is what Up would put in force, for a person to agree to.
type Review struct {
	// Snapshot holds the project's harnesses, and no other table.
	Snapshot *Snapshot
	// Digest stands for their definitions and the contents of the files that they name.
	Digest string
	// Registered says that the project is up, and InForce that it is so with these very files.
	Registered, InForce bool
}

// Review returns what Up would put in force, and applies nothing.
func (l *Loader) Review(name, root string, defs map[string]schema.Table) (review Review, err error) {
	err = l.request(func(c *config) error {
		at, err := c.placeProject(name, filepath.Clean(root))
		if err != nil {
			return err
		}
		s := newSource(at)
		v, err := c.projectVersion(s, defs)
		if err != nil {
			return err
		}
		if _, err := c.fit(v, !s.guard.wire); err != nil {
			return err
		}
		current := c.sources[s.path]
		review = Review{
			Snapshot:   &Snapshot{Harnesses: v.harnesses()},
			Digest:     v.digest(),
			Registered: current != nil,
			InForce:    current != nil && current.good.madeFrom(v.file, c.readFromDisk),
		}
		return nil
	})
	return review, err
}

func (v *version) harnesses() map[string]*Harness {
	all := map[string]*Harness{}
	for k, t := range v.tables {
		if h, ok := t.value.(*Harness); ok {
			all[k.Name] = h
		}
	}
	return all
}

func (v *version) digest() string { return digest(v.path, v.file.data, v.namedData()) }
