package spec

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"

	"harness/spec/gitindex"
)

// ProjectDirs yields the directories in which dir's project may have its root: dir, and
// those above it up to the root of its repository. Files above that are no part of the checkout.
func ProjectDirs(dir string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for at := dir; yield(at) && !gitindex.IsRoot(at); at = filepath.Dir(at) {
			// A link's parent by name may lie outside the repository that the link leads into.
			if _, err := os.Readlink(at); err == nil {
				if at, err = filepath.EvalSymlinks(at); err != nil {
					return
				}
			}
			if at == filepath.Dir(at) {
				return
			}
		}
	}
}

// FindProject returns the nearest project file in ProjectDirs, which is never the global file.
// It refuses one that is another user's, or that anyone can write.
func FindProject(dir, global string) (string, error) {
	top := dir
	for top = range ProjectDirs(dir) {
		path := filepath.Join(top, ProjectFile)
		if _, err := os.Lstat(path); err == nil && !SameFile(path, global) {
			return path, checkTrust(path, projectFile)
		}
	}
	where := dir + " or above it"
	if gitindex.IsRoot(top) {
		where += ", within the repository " + top
	}
	return "", fmt.Errorf("there is no %s in %s; create one, or change to the project's directory", ProjectFile, where)
}
