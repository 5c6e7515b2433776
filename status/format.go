package status

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

// ErrDamaged marks a store that cannot be read.
var ErrDamaged = errors.New("damaged")

// SetAside renames a damaged store, and the companion files that have its path
// plus one of the suffixes, so that nothing overwrites them. It returns the new path.
func SetAside(path string, suffixes ...string) (string, error) {
	aside := path + ".damaged-" + timestamp(time.Now())
	// Companions go first: a journal left beside a new database would damage that too.
	for _, suffix := range append(suffixes, "") {
		if err := os.Rename(path+suffix, aside+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("setting a damaged store aside: %w", err)
		}
	}
	return aside, nil
}

// timestamp is a time as part of a file's name.
func timestamp(t time.Time) string { return t.UTC().Format("20060102T150405.000000Z") }
