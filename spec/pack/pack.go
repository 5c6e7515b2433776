// Package pack is the store of installed packages: one folder for each pin, at
// STABLE/NAME/SHA. The daemon never fetches: it only reads those folders.
package pack

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"harness/schema"
)

// List returns the installed pins in order.
func List(store string) ([]schema.Pin, error) {
	paths, err := fs.Glob(os.DirFS(store), "*/*/*")
	var pins []schema.Pin
	for _, path := range paths {
		dir, sha := filepath.Split(path)
		if pin, err := schema.ParsePin(filepath.Clean(dir) + "@" + sha); err == nil {
			pins = append(pins, pin)
		}
	}
	return pins, err
}

// Remove deletes a pin's folder. It is moved aside first, so that no reader
// ever finds half a package.
func Remove(store string, pin schema.Pin) error {
	trash, err := os.MkdirTemp(store, ".remove-")
	if err != nil {
		return err
	}
	dir := pin.Dir(store)
	err = errors.Join(os.Rename(dir, filepath.Join(trash, pin.SHA)), os.RemoveAll(trash))
	// These go only if that left them empty.
	_ = os.Remove(filepath.Dir(dir))
	_ = os.Remove(filepath.Join(store, pin.Stable))
	return err
}
