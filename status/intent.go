package status

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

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

// Intent is what the operator has ordered apart from config. It is kept both in
// state.json and in the run store, so that damage to one of them forgets no pause.
type Intent struct {
	Version int `json:"version"`
	// Revision rises with each change, and tells which copy is the later one.
	Revision  int64               `json:"revision,omitempty"`
	Overrides map[string]Override `json:"overrides,omitempty"`
	Paused    map[string]bool     `json:"paused,omitempty"`
	Profile   string              `json:"profile,omitempty"`
	// Projects maps each registered project's name to its root.
	Projects map[string]string `json:"projects,omitempty"`
}

// Clone returns a copy whose maps can be written to.
func (i *Intent) Clone() *Intent {
	c := &Intent{
		Version: intentVersion, Revision: i.Revision, Profile: i.Profile,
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
	// Revision 0 stands for a missing file, and a file of format 1 has no revision.
	intent.Revision = max(intent.Revision, 1)
	return intent.Clone(), nil
}

// write replaces state.json, atomically and durably.
func (i *Intent) write(d Dir) error {
	data, err := json.MarshalIndent(i, "", "  ")
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(d.Intent(), append(data, '\n'), 0o600, renameio.WithTempDir(string(d))); err != nil {
		return err
	}
	return Sync(string(d))
}

// IntentFile keeps state.json the same as the intent in force. It is safe for concurrent use.
type IntentFile struct {
	dir    Dir
	log    logr.Logger
	latest atomic.Pointer[Intent]

	mu sync.Mutex
	// expected is true once there should be a file.
	expected bool
}

// NewIntentFile begins with the intent that was loaded.
func NewIntentFile(dir Dir, loaded *Intent, log logr.Logger) *IntentFile {
	f := &IntentFile{dir: dir, log: log, expected: loaded.Revision > 0}
	f.Set(loaded)
	return f
}

// Set gives the intent that the next Sync writes. It does no I/O.
func (f *IntentFile) Set(i *Intent) { f.latest.Store(i) }

// Sync writes state.json if it is out of date. One that is damaged or deleted is an incident.
func (f *IntentFile) Sync() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	latest := f.latest.Load()
	var incident string
	switch onDisk, err := ReadIntent(f.dir); {
	case errors.Is(err, ErrDamaged):
		aside, err := SetAside(f.dir.Intent())
		if err != nil {
			return err
		}
		incident = "state.json was damaged; it is kept as " + filepath.Base(aside) + ", and a new one begun"
	case err != nil:
		return err
	case onDisk.Revision == latest.Revision:
		return nil
	case onDisk.Revision == 0 && f.expected:
		incident = "state.json was deleted, and was written again"
	}
	if latest.Revision > 0 {
		if err := latest.write(f.dir); err != nil {
			return err
		}
		f.expected = true
	}
	if incident != "" {
		f.dir.ReportIncident(f.log, incident)
	}
	return nil
}
