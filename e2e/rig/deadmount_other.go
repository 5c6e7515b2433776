//go:build !linux

package rig

import "testing"

// StartWithDeadMount skips the test.
func (r *Rig) StartWithDeadMount(t testing.TB, _, _ string) (abort func()) {
	t.Skip("needs Linux's mount namespaces")
	return nil
}
