// Package pack is the store of installed packages: one folder for each pin, at
// STABLE/NAME/SHA. Only Fetch reaches a repository, and the daemon never calls it.
package pack

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"

	"harness/schema"
	"harness/spec/disk"
	"harness/spec/outline"
)

const (
	manifestName = "package.toml"
	maxManifest  = 16 << 20
)

// Dir returns the folder of a pin.
func Dir(store string, pin schema.Pin) string {
	return filepath.Join(store, pin.Stable, pin.Name, pin.SHA)
}

// Read returns the installed package that source pins. The files that its
// manifest names are checked later, with the table that pins it.
func Read(store, source string) (*schema.Package, error) {
	pin, err := schema.ParsePin(source)
	if err != nil {
		return nil, err
	}
	dir := Dir(store, pin)
	p, err := readManifest(filepath.Join(dir, manifestName), schema.Context{Dir: dir})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("package %s is not installed; run `harness package install GIT_URL %s --stable %s --ref %s`", pin, pin.Name, pin.Stable, pin.SHA)
	}
	return p, err
}

// readManifest reads the manifest in ctx.Dir, and calls it label in errors.
func readManifest(label string, ctx schema.Context) (*schema.Package, error) {
	data, err := disk.ReadNow(filepath.Join(ctx.Dir, manifestName), maxManifest)
	if err != nil {
		return nil, err
	}
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n", "\n")
	if err := outline.Walk(text, nil); errors.Is(err, outline.ErrTooDeep) {
		return nil, fmt.Errorf("%s: %w", label, err)
	}
	var root schema.Table
	if _, err := toml.Decode(text, &root); err != nil {
		if fault, ok := errors.AsType[toml.ParseError](err); ok {
			return nil, schema.Problem{File: label, Line: fault.Position.Line, Column: fault.Position.Col, Message: fault.Message}
		}
		return nil, fmt.Errorf("%s: %w", label, err)
	}
	p, problems := schema.DecodeManifest(root, ctx)
	errs := make([]error, len(problems))
	for i, problem := range problems {
		problem.File = label
		errs[i] = problem
	}
	return p, errors.Join(errs...)
}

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
	dir := Dir(store, pin)
	err = errors.Join(os.Rename(dir, filepath.Join(trash, pin.SHA)), os.RemoveAll(trash))
	// These go only if that left them empty.
	_ = os.Remove(filepath.Dir(dir))
	_ = os.Remove(filepath.Join(store, pin.Stable))
	return err
}
