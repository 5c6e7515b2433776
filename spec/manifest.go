package spec

import (
	"errors"
	"fmt"
	"path/filepath"

	"harness/schema"
	"harness/spec/disk"
)

// ManifestFile is the name of a package's manifest.
const ManifestFile = "package.toml"

// ReadPackage returns an installed package. The files that its manifest names
// are checked later, with the table that pins it.
func ReadPackage(store string, pin schema.Pin) (*schema.Package, error) {
	data, err := disk.ReadNow(manifestPath(store, pin), maxConfig)
	return decodePackage(store, pin, newContent(data, err))
}

func manifestPath(store string, pin schema.Pin) string {
	return filepath.Join(pin.Dir(store), ManifestFile)
}

func decodePackage(store string, pin schema.Pin, manifest *content) (*schema.Package, error) {
	if manifest.missing() {
		return nil, fmt.Errorf("package %s is not installed; run `harness package install GIT_URL %s --stable %s --ref %s`",
			pin, pin.Name, pin.Stable, pin.SHA)
	}
	return decodeManifest(manifestPath(store, pin), manifest, schema.Context{Dir: pin.Dir(store)})
}

// CheckPackage validates the package in dir, with the files that it names.
// Errors call the manifest label.
func CheckPackage(dir, label string) (*schema.Package, error) {
	manifest := newContent(disk.ReadNow(filepath.Join(dir, ManifestFile), maxConfig))
	return decodeManifest(label, manifest, schema.Context{Dir: dir, ReadFile: ReadNamed})
}

// ReadNamed reads a file that a definition names, such as a prompt.
func ReadNamed(path string) ([]byte, error) { return disk.ReadNow(path, maxNamed) }

func decodeManifest(label string, manifest *content, ctx schema.Context) (*schema.Package, error) {
	if manifest.err != nil {
		return nil, manifest.err
	}
	whole := excerpt{path: label, text: manifest.text(), first: 1}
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
