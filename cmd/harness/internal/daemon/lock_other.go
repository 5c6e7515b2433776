//go:build !linux

package daemon

import (
	"os"

	"harness/status"
)

// Without /proc there is only the lock file. If a second daemon takes that
// after it was deleted, the first one stops when it finds so.

func openMarker(status.Dir) *os.File { return nil }

func findKeeper(status.Dir) int { return 0 }
