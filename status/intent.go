package status

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"time"

	"harness/schema"

	"github.com/google/renameio/v2"
)

const intentVersion = 1

// Override is a `start` or `stop` that outranks a resident's enabled key.
type Override struct {
	Run bool `json:"run"`
	// Enabled is the key's value at the time; the override lapses when it changes.
	Enabled bool `json:"enabled"`
	// Until is when a start stops outranking operating hours as well.
	Until time.Time `json:"until,omitzero"`
}

// Intent is what the operator has ordered apart from config: state.json.
type Intent struct {
	Version   int                 `json:"version"`
	Overrides map[string]Override `json:"overrides,omitempty"`
	Paused    map[string]bool     `json:"paused,omitempty"`
	Profile   string              `json:"profile,omitempty"`
	// Projects maps each registered project's name to its root.
	Projects map[string]string `json:"projects,omitempty"`
}

// Clone returns a copy whose maps can be written to.
func (i *Intent) Clone() *Intent {
	c := &Intent{
		Version: intentVersion, Profile: i.Profile,
		Overrides: map[string]Override{}, Paused: map[string]bool{}, Projects: map[string]string{},
	}
	maps.Copy(c.Overrides, i.Overrides)
	maps.Copy(c.Paused, i.Paused)
	maps.Copy(c.Projects, i.Projects)
	return c
}

// ReadIntent reads state.json; a missing file is an empty intent.
func ReadIntent(d Dir) (*Intent, error) {
	data, err := os.ReadFile(d.Intent())
	if errors.Is(err, fs.ErrNotExist) {
		return new(Intent).Clone(), nil
	}
	if err != nil {
		return nil, err
	}
	var intent Intent
	// A newer file may give a field another type; its version is still decoded.
	err = json.Unmarshal(data, &intent)
	switch {
	case intent.Version > intentVersion:
		return nil, fmt.Errorf("%s was %w", d.Intent(), schema.ErrNewer)
	case err != nil:
		return nil, fmt.Errorf("%s is %w: %w", d.Intent(), ErrDamaged, err)
	case intent.Version < 1:
		return nil, fmt.Errorf("%s is %w: it has no version", d.Intent(), ErrDamaged)
	}
	return intent.Clone(), nil
}

// Write replaces state.json, atomically and durably.
func (i *Intent) Write(d Dir) error {
	data, err := json.MarshalIndent(i, "", "  ")
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(d.Intent(), append(data, '\n'), 0o600, renameio.WithTempDir(string(d))); err != nil {
		return err
	}
	return Sync(string(d))
}
