package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"harness/e2e/rig"
)

// faultHook declares the source that postFaultHook delivers to.
const faultHook = `[server]
webhook_listen = "127.0.0.1:0"
[webhook.in]
verify = "bearer"
secret = "${TOKEN}"
env_file = "~/hook.env"
delivery_header = "X-Delivery"
`

const faultHookToken = "a-token-for-tests-only"

func faultRig(t *testing.T) *rig.Rig {
	r := rig.New(t)
	r.Write("hook.env", "TOKEN="+faultHookToken+"\n")
	return r
}

type faultReply struct {
	Status   int `json:"-"`
	Decision string
	Firings  []struct {
		RunID    int `json:"run_id"`
		Decision string
	}
}

func postFaultHook(listener, id string) (reply faultReply, err error) {
	req, err := http.NewRequest(http.MethodPost, listener+"/hooks/in", strings.NewReader("{}"))
	if err != nil {
		return reply, err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + faultHookToken}, "X-Delivery": {id}, "Content-Type": {"application/json"}}
	resp, err := (&http.Client{Timeout: rig.Patience, Transport: &http.Transport{DisableKeepAlives: true}}).Do(req)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	reply.Status = resp.StatusCode
	err = json.NewDecoder(resp.Body).Decode(&reply)
	return reply, err
}

// smallDiskRig puts the state on a file system that can be filled, if this user may mount one.
func smallDiskRig(t *testing.T) (r *rig.Rig, mounted bool) {
	// Registered first, it runs after the daemon has stopped.
	t.Cleanup(func() {
		if mounted {
			if out, err := exec.Command("umount", "-l", r.State).CombinedOutput(); err != nil {
				t.Errorf("umount: %v: %s", err, out)
			}
		}
	})
	r = faultRig(t)
	r.Check(os.MkdirAll(r.State, 0o700))
	return r, exec.Command("mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", r.State).Run() == nil
}

// fillDisk takes what room a smallDiskRig has left.
func fillDisk(r *rig.Rig) {
	f, err := os.OpenFile(filepath.Join(r.State, "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	r.Check(err)
	defer f.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = f.Write(block)
	}
}

func freeDisk(r *rig.Rig) { r.Check(os.Remove(filepath.Join(r.State, "filler"))) }

// damageStore overwrites the database and its journal, and returns what the database now holds.
func damageStore(r *rig.Rig) string {
	garbage := bytes.Repeat([]byte("not a database\n"), 1000)
	db := filepath.Join(r.State, "runs.db")
	r.Check(os.WriteFile(db, garbage, 0o600))
	if r.Exists(db + "-wal") {
		r.Check(os.WriteFile(db+"-wal", garbage, 0o600))
	}
	return string(garbage)
}

// copiesSetAside counts the files of the state directory that were set aside with this content.
func copiesSetAside(r *rig.Rig, name, content string) (n int) {
	files, _ := filepath.Glob(filepath.Join(r.State, name+".damaged-*"))
	for _, file := range files {
		if !strings.HasSuffix(file, "-wal") && r.Read(file) == content {
			n++
		}
	}
	return n
}

var buildNextRelease sync.Once

// nextRelease returns a newly built binary whose version is "next".
func nextRelease(t *testing.T) string {
	path := filepath.Join(rig.Bin(t), "harness-next")
	buildNextRelease.Do(func() {
		cmd := exec.Command("go", "build", "-buildvcs=false", fmt.Sprintf("-race=%t", rig.Race()), "-o", path,
			"-ldflags=-w -X harness/cmd/harness/internal/version.release=next", "./cmd/harness")
		cmd.Dir = rig.Root()
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	})
	return path
}

// installBinary renames a binary over ~/harness, as an upgrade does, and runs it.
func installBinary(r *rig.Rig, binary string, args ...string) rig.Result {
	r.Check(os.Link(binary, r.Path("harness.new")))
	r.Check(os.Rename(r.Path("harness.new"), r.Path("harness")))
	os.Remove(r.Path("harness.new")) // a rename onto the same file leaves it
	return r.Exec(r.Program(r.Path("harness"), args...))
}

// answersVersion starts a script that passes the check of `daemon restart`.
const answersVersion = "#!/bin/sh\n[ \"$1\" = version ] && exec echo '{\"version\": \"broken\"}'\n"

// commandReplacedBy returns `harness args...` for a binary whose file a script has replaced since it
// was opened. When the command names its own path as the controller, it is the script that runs.
func commandReplacedBy(t *testing.T, r *rig.Rig, script string, args ...string) *exec.Cmd {
	path := r.Path("replaced")
	r.Check(os.Link(filepath.Join(rig.Bin(t), "harness"), path))
	binary, err := os.Open(path)
	r.Check(err)
	t.Cleanup(func() { binary.Close() })
	r.Write(path, script)
	cmd := r.Program("/proc/self/fd/3", args...)
	cmd.Args[0] = path
	cmd.ExtraFiles = []*os.File{binary}
	return cmd
}

// killControllerNow does not wait for the next one, so that it too can be killed as it starts.
func killControllerNow(keeper int) {
	for _, pid := range childrenOfProcess(keeper) {
		if argv, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); bytes.Contains(argv, []byte("\x00daemon\x00controller\x00")) {
			syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

// childrenOfProcess finds none where there is no /proc.
func childrenOfProcess(pid int) (children []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		data, _ := os.ReadFile(list)
		for _, word := range strings.Fields(string(data)) {
			child, _ := strconv.Atoi(word)
			children = append(children, child)
		}
	}
	return children
}

// linesOf returns the whole lines of a file.
func linesOf(r *rig.Rig, file string) []string {
	lines := strings.Split(r.Read(file), "\n")
	return lines[:len(lines)-1]
}
