// Package demo is a tour of the real daemon in a scratch directory. It checks each thing that it claims.
package demo

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/places"
	"harness/cmd/harness/internal/text"
	"harness/status"
)

var (
	//go:embed resident.toml
	resident string
	//go:embed schedule.toml
	schedule string
	//go:embed webhook.toml
	webhook string
	//go:embed pull-request.json
	pullRequest string
)

const configFile = "harness.toml"

// tour keeps its first error, after which every step does nothing.
type tour struct {
	ctx        context.Context
	out        *text.Printer
	executable string
	dir        string
	env        []string
	client     *api.Client
	// pace is the time that a reader gets between steps.
	pace time.Duration
	step int
	err  error
}

// Run gives the tour. With keep, and if all went well, it leaves the daemon running.
func Run(ctx context.Context, out *text.Printer, keep bool) error {
	executable, err := places.Executable()
	if err != nil {
		return err
	}
	parent := os.TempDir()
	if len(parent) > 60 {
		parent = "/tmp" // a socket's path has about 100 bytes
	}
	dir, err := os.MkdirTemp(parent, "harness-demo-")
	if err != nil {
		return err
	}
	socket := filepath.Join(dir, "harness.sock")
	t := &tour{
		ctx: ctx, out: out, executable: executable, dir: dir, client: api.NewClient(socket),
		env: []string{
			"HARNESS_CONFIG=" + filepath.Join(dir, configFile),
			"HARNESS_SOCKET=" + socket,
			"XDG_STATE_HOME=" + filepath.Join(dir, "state"),
		},
	}
	if out.Width > 0 {
		t.pace = 900 * time.Millisecond
	}
	t.narrate()
	if keep && t.err == nil {
		t.handOver()
		return nil
	}
	// Also after Ctrl-C. The directory stays if the daemon does, since it holds the socket.
	if said, err := t.command(context.WithoutCancel(ctx), "daemon", "stop").CombinedOutput(); err != nil {
		return errors.Join(t.err, fmt.Errorf("stopping the daemon of %s: %w: %s", dir, err, said))
	}
	if err := errors.Join(t.err, os.RemoveAll(dir)); err != nil {
		return err
	}
	out.Printf("\n%v The daemon is stopped and its directory is gone.\n", text.Good.Of("That is Harness."))
	out.Printf("To play on, run `harness demo --keep`. To begin for real, run\n`harness daemon --detach` and save ~/.config/harness/harness.toml.\n")
	return nil
}

func (t *tour) narrate() {
	t.out.Printf("This is the real daemon, in %s.\nIt touches nothing of yours.\n", t.dir)

	t.heading("Start the daemon, with no config yet.")
	t.run("daemon", "--detach")

	t.heading("Save a file, and a resident starts. There is no command to run.")
	t.save(configFile, resident)
	t.quote(resident)
	pid := t.await("clock", "to start", func(h api.Description) bool { return h.State == status.Running }).PID
	t.run("list")

	t.heading("Save a mistake. It is pointed out, and nothing changes.")
	t.save(configFile, strings.Replace(resident, "enabled", "enabeld", 1))
	t.quote("enabeld = true")
	t.until("the mistake to be noticed", func() bool {
		d, err := t.client.Daemon(t.ctx)
		return err == nil && len(d.ConfigErrors) > 0
	})
	t.run("list")
	t.checkPID(pid)

	t.heading("Mend it, and add a schedule with a prompt template.")
	t.save(configFile, resident+"\n"+schedule)
	t.quote(schedule)
	t.await("report", "to run", succeeded)
	t.run("logs", "report", "--run", "1")

	t.heading("Add a webhook, and send it a signed pull request.")
	t.save("forge.env", "SECRET="+rand.Text()+"\n")
	t.save("pull-request.json", pullRequest)
	t.save(configFile, resident+"\n"+schedule+"\n"+webhook)
	t.quote(webhook)
	t.until("the webhook to listen", func() bool {
		sources, err := t.client.Triggers(t.ctx)
		return err == nil && len(sources) == 1 && sources[0].State.Up()
	})
	t.run("triggers", "send", "webhook.forge", "pull-request.json", "--event-name", "pull_request")
	t.await("review", "to run", succeeded)
	t.run("logs", "review", "--run", "1")
	t.run("runs")

	t.heading("Restart the daemon, as for an upgrade. The resident never notices.")
	t.run("daemon", "restart")
	t.run("list")
	t.checkPID(pid)
}

func succeeded(h api.Description) bool {
	return slices.ContainsFunc(h.Runs, func(r status.Record) bool { return r.Outcome == status.RunSuccess })
}

func (t *tour) handOver() {
	t.out.Printf("\n%v To play with it, paste this into a new shell:\n\n", text.Good.Of("The daemon is still running."))
	for _, entry := range t.env {
		name, value, _ := strings.Cut(entry, "=")
		t.out.Printf("  export %s='%s'\n", name, strings.ReplaceAll(value, "'", `'\''`))
	}
	t.out.Printf("\nThen edit $HARNESS_CONFIG, and run `harness` for the dashboard.\n")
	t.out.Printf("`harness daemon stop` ends it; then delete %s.\n", t.dir)
}

// shouldContinue reports whether the tour is to go on.
func (t *tour) shouldContinue() bool {
	t.err = cmp.Or(t.err, context.Cause(t.ctx), t.out.Err)
	return t.err == nil
}

func (t *tour) heading(title string) {
	select {
	case <-time.After(t.pace):
	case <-t.ctx.Done():
	}
	if t.shouldContinue() {
		t.step++
		t.out.Printf("\n%v\n", text.Bold.Of(fmt.Sprintf("%d. %s", t.step, title)))
	}
}

func (t *tour) quote(config string) {
	if !t.shouldContinue() {
		return
	}
	t.out.Printf("\n")
	for line := range strings.Lines(config) {
		t.out.Printf("%v\n", text.Accent.Of(strings.TrimRight("    "+line, " \n")))
	}
}

func (t *tour) save(name, content string) {
	if t.shouldContinue() {
		t.err = renameio.WriteFile(filepath.Join(t.dir, name), []byte(content), 0o600, renameio.WithTempDir(t.dir))
	}
}

func (t *tour) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, t.executable, args...)
	// With the directory as home, paths print short.
	cmd.Dir, cmd.Env = t.dir, append(append(os.Environ(), t.env...), "HOME="+t.dir)
	return cmd
}

// run shows a command and lets it finish, so that a daemon is never left half started.
func (t *tour) run(args ...string) {
	if !t.shouldContinue() {
		return
	}
	line := "harness " + strings.Join(args, " ")
	t.out.Printf("\n%v %s\n", text.Dim.Of("$"), line)
	cmd := t.command(context.WithoutCancel(t.ctx), args...)
	cmd.Stdout, cmd.Stderr = t.out.W, os.Stderr
	// In a group of its own, Ctrl-C does not reach it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Run(); err != nil {
		t.err = fmt.Errorf("`%s` failed: %w", line, err)
	}
}

func (t *tour) until(what string, done func() bool) {
	for deadline := time.Now().Add(30 * time.Second); t.shouldContinue() && !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.run("doctor")
			t.err = fmt.Errorf("gave up waiting for %s", what)
		}
	}
}

func (t *tour) await(name, what string, done func(api.Description) bool) (h api.Description) {
	t.until(name+" "+what, func() bool {
		var err error
		h, err = t.client.Describe(t.ctx, name)
		return err == nil && done(h)
	})
	return h
}

func (t *tour) checkPID(pid int) {
	h := t.await("clock", "to be listed", func(api.Description) bool { return true })
	switch {
	case !t.shouldContinue():
	case h.PID != pid:
		t.err = fmt.Errorf("clock had pid %d, and now has %d", pid, h.PID)
	default:
		t.out.Printf("\n%v clock still has pid %d.\n", text.Good.Of("✓"), pid)
	}
}
