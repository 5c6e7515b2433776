package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"harness/e2e/rig"
)

// openHandedRig has a daemon that was started with umask 0, and has written a file of each kind.
func openHandedRig(t *testing.T) *rig.Rig {
	r := faultRig(t)
	r.Save(faultHook + residentTable("web", "", "probe", "print=hello", "hang") +
		commandTable("job", "triggers = [\"webhook.in\"]\nprompt = \"hi\"\nprompt_delivery = \"file\"", "cat", "{{prompt_file}}"))
	r.Check(os.MkdirAll(r.State, 0o755))
	if res := r.Exec(r.Program("sh", "-c", "umask 0; exec harness daemon --detach")); res.Code != 0 {
		t.Fatal(res)
	}
	_, err := postFaultHook(r.Listener("webhook"), "one")
	r.Check(err)
	r.WaitRun("job", 1, "success")
	r.OK("stop", "web")
	return r
}

func TestStateAndSocketArePrivateWhateverTheUmask(t *testing.T) {
	t.Parallel()
	r := openHandedRig(t)
	for _, root := range []string{r.State, r.Socket} {
		r.Check(filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s is %v", path, info.Mode())
			}
			return err
		}))
	}
}

func TestAnotherUserCannotReachTheSocketOrTheState(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		t.Skip("needs root, to run a command as another user")
	}
	r := openHandedRig(t)
	// The way there is open, so that only the daemon's own measures count.
	for dir := filepath.Dir(r.State); dir != filepath.Dir(filepath.Dir(r.Socket)); dir = filepath.Dir(dir) {
		r.Check(os.Chmod(dir, 0o755))
	}
	asNobody := func(program string, args ...string) rig.Result {
		cmd := r.Program(filepath.Join(rig.Bin(t), program), args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		return r.Exec(cmd)
	}
	public := r.Write(filepath.Dir(r.State)+"/public", "open")
	r.Check(os.Chmod(public, 0o644))
	if res := asNobody("probe", "cat="+public); res.Stdout != "open" {
		t.Fatalf("the other user cannot even read a public file: %v", res)
	}
	for _, file := range []string{"runs.db", "logs/web.log", "jobs/job/1.event.json", "jobs/job/1.prompt"} {
		if res := asNobody("probe", "cat="+filepath.Join(r.State, file)); !strings.Contains(res.Stderr, "permission denied") {
			t.Errorf("%s: %v", file, res)
		}
	}
	// With the mode loosened, the check of the peer's user still stands.
	for _, mode := range []fs.FileMode{0o600, 0o666} {
		r.Check(os.Chmod(r.Socket, mode))
		if res := asNobody("harness", "--socket", r.Socket, "start", "web"); res.Code != 1 || r.Get("web").State != "stopped" {
			t.Errorf("with mode %v: %v", mode, res)
		}
	}
}
