package rig

import (
	"bufio"
	"bytes"
	"os"
	"sync"
	"syscall"
	"testing"
)

// deadMountScript mounts a FUSE file system that has no server, starts the daemon,
// and holds /dev/fuse open until its standard input ends.
const deadMountScript = `
exec 3<>/dev/fuse || exit
mount -i -n -c -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 dead "$0" || exit
echo mounted
harness daemon --detach >&2 3>&- || exit
echo started
read -r _`

// StartWithDeadMount is Start for a daemon that sees, at dir, a mount on which every call blocks.
// The mount is in a namespace of the daemon's own, so the test itself sees an empty directory there.
// After abort, which clean-up also calls, the blocked calls and all later ones fail with ENOTCONN.
// The test is skipped where it cannot mount.
func (r *Rig) StartWithDeadMount(t testing.TB, dir, config string) (abort func()) {
	t.Helper()
	if config != "" {
		r.Save(config)
	}
	r.Check(os.MkdirAll(r.Path(dir), 0o755))

	cmd := r.Program("sh", "-c", deadMountScript, r.Path(dir))
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	r.Check(err)
	stdout, err := cmd.StdoutPipe()
	r.Check(err)
	if err := cmd.Start(); err != nil {
		t.Skipf("needs a mount namespace: %v", err)
	}
	abort = sync.OnceFunc(func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	t.Cleanup(abort)

	steps := bufio.NewScanner(stdout)
	if !steps.Scan() {
		abort()
		t.Skipf("needs the right to mount a FUSE file system: %s", &stderr)
	}
	if !steps.Scan() {
		abort()
		t.Fatalf("the daemon did not start: %s", &stderr)
	}
	return abort
}
