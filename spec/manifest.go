package spec

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"harness/schema"
	"harness/spec/disk"
)

// ManifestFile is the name of a package's manifest.
const ManifestFile = "package.toml"

// ReadPackage returns an installed package. The files that its manifest names
// are checked later, with the table that pins it.
func ReadPackage(store string, pin schema.Pin) (*schema.Package, error) {
	dir := pin.Dir(store)
	p, err := readManifest(filepath.Join(dir, ManifestFile), schema.Context{Dir: dir})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("package %s is not installed; run `harness package install GIT_URL %s --stable %s --ref %s`", pin, pin.Name, pin.Stable, pin.SHA)
	}
	return p, err
}

// CheckPackage validates the package in dir, with the files that it names.
// Errors call the manifest label.
func CheckPackage(dir, label string) (*schema.Package, error) {
	return readManifest(label, schema.Context{Dir: dir, ReadFile: ReadNamed})
}

// ReadNamed reads a file that a definition names, such as a prompt.
func ReadNamed(path string) ([]byte, error) { return disk.ReadNow(path, maxNamed) }

func readManifest(label string, ctx schema.Context) (*schema.Package, error) {
	data, err := disk.ReadNow(filepath.Join(ctx.Dir, ManifestFile), maxConfig)
	if err != nil {
		return nil, err
	}
	whole := excerpt{path: label, text: normalise(data), first: 1}
	root, syntax := whole.parse()
	if syntax != nil {
		return nil, *syntax
	}
	p, problems := schema.DecodeManifest(root, ctx)
	var errs []error
	for _, problem := range whole.locate(problems) {
		errs = append(errs, problem)
	}
	return p, errors.Join(errs...)
}
