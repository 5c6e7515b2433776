// Package zone follows the machine's time zone, which the time package reads only once.
package zone

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// changed is nil while the zone is the one that the process started in.
var changed atomic.Pointer[time.Location]

// Local returns the machine's zone, as a Watcher last saw it.
func Local() *time.Location {
	if zone := changed.Load(); zone != nil {
		return zone
	}
	return time.Local
}

// Watcher keeps Local up to date. It belongs to one goroutine.
type Watcher struct {
	path  string
	rules []byte
}

// NewWatcher returns nil if TZ names a zone, which then cannot change.
func NewWatcher() *Watcher {
	path := "/etc/localtime"
	if tz, set := os.LookupEnv("TZ"); set {
		path = strings.TrimPrefix(tz, ":")
	}
	if !filepath.IsAbs(path) {
		return nil
	}
	// time.Local reads the file at its first use, which must not come after a change.
	_ = time.Local.String()
	rules, _ := os.ReadFile(path) // without the file the zone is UTC, until it appears
	return &Watcher{path: path, rules: rules}
}

// Check reads the zone again, and reports whether it has changed. While the
// file is missing or half written, the zone stays as it was.
func (w *Watcher) Check() bool {
	rules, err := os.ReadFile(w.path)
	if err != nil || bytes.Equal(rules, w.rules) {
		return false
	}
	zone, err := time.LoadLocationFromTZData("Local", rules)
	if err != nil {
		return false
	}
	w.rules = rules
	changed.Store(zone)
	return true
}
