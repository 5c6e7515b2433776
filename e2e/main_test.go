// Package e2e tests the real binary from the outside. Package rig says how.
package e2e

import (
	"os"
	"testing"

	"harness/e2e/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// TestScript runs testdata/script; go test ./e2e -run Script/NAME runs one.
func TestScript(t *testing.T) {
	t.Parallel()
	rig.Scripts(t, "testdata/script")
}
