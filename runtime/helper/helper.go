// Package helper runs the daemon's own short-lived programs: git, health checks and notifiers.
package helper

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/singleflight"
)

// mountTimeout is how long the file systems that a program needs get to answer.
const mountTimeout = 5 * time.Second

// Cmd is an exec.Cmd whose Run and Output first call AwaitMounts, for at most mountTimeout.
type Cmd struct {
	*exec.Cmd

	ctx context.Context
}

// Command is exec.CommandContext for a program that nobody attends. In a session
// of its own it finds no terminal to prompt on, and its children end with it.
func Command(ctx context.Context, name string, args ...string) *Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	return &Cmd{Cmd: cmd, ctx: ctx}
}

// Run is exec.Cmd.Run.
func (c *Cmd) Run() error {
	if err := c.checkMounts(); err != nil {
		return err
	}
	return c.Cmd.Run()
}

// Output is exec.Cmd.Output.
func (c *Cmd) Output() ([]byte, error) {
	if err := c.checkMounts(); err != nil {
		return nil, err
	}
	return c.Cmd.Output()
}

// mountChecks lets all the runs of one program share a check that blocks, and so one thread.
var mountChecks singleflight.Group

func (c *Cmd) checkMounts() error {
	program := c.Path
	if !filepath.IsAbs(program) {
		program = filepath.Join(c.Dir, program)
	}
	answered := mountChecks.DoChan(c.Dir+"\x00"+program, func() (any, error) {
		AwaitMounts(c.Dir, program)
		return nil, nil
	})
	select {
	case <-answered:
		return nil
	case <-c.ctx.Done():
		return c.ctx.Err()
	case <-time.After(mountTimeout):
		return fmt.Errorf("the file system of %s or of its directory has not answered in %s", program, mountTimeout)
	}
}

// AwaitMounts returns once the file systems that starting a program needs have answered. Go starts a
// program with vfork, and a vfork that blocks on a dead mount stops the whole process at the next
// garbage collection. This call blocks there too, but holds only its own thread.
func AwaitMounts(dir, program string) {
	// statfs asks a network file system's server, where stat may be answered from a cache.
	for _, path := range []string{dir, program, interpreterOf(program)} {
		_ = syscall.Statfs(path, new(syscall.Statfs_t)) // an error is an answer, which exec will report
	}
}

// interpreterOf returns the program that a script's first line names, or "".
func interpreterOf(script string) string {
	f, err := os.OpenFile(script, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, 256))
	line, isScript := bytes.CutPrefix(head, []byte("#!"))
	if words := bytes.Fields(line); isScript && len(words) > 0 {
		return string(words[0])
	}
	return ""
}
