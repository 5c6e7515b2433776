package disk

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const maxLinks = 40

// Steps returns the directory entries that decide what an absolute path leads
// to: each link on the way, and last the entry that it ends at, or the first
// one that is missing. No step has a link among its parents.
func Steps(path string) []string {
	var steps []string
	at, rest := "/", path
	for rest != "" && len(steps) < maxLinks {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if name == "" {
			continue
		}
		next := filepath.Join(at, name)
		target, err := os.Readlink(next)
		switch {
		case err == nil:
			steps = append(steps, next)
			rest = target + "/" + rest
			if filepath.IsAbs(target) {
				at = "/"
			}
		case errors.Is(err, unix.EINVAL): // it exists and is no link
			at = next
		default:
			return append(steps, next)
		}
	}
	return append(steps, at)
}
