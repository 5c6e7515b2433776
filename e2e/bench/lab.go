package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const timeout = 60 * time.Second

// failure is the panic that ends a scenario. Any step can fail, and no scenario can continue after one.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func attempt(do func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r
		default:
			panic(r)
		}
	}()
	do()
	return nil
}

// lab is a scratch home, with the clean-ups to run when the work in it is over.
type lab struct {
	ctx      context.Context
	harness  string
	dir      string
	cleanups []func()
	// arrivals has a report from each child as it starts.
	arrivals chan arrival
}

type arrival struct {
	name string
	pid  int
	at   time.Time
}

// within gives work a fresh lab.
func (l *lab) within(work func(*lab)) {
	inner := &lab{ctx: l.ctx, harness: l.harness, dir: must(os.MkdirTemp(l.dir, "")), arrivals: make(chan arrival, 1<<14)}
	defer func() {
		inner.ctx = context.WithoutCancel(l.ctx)
		for i := len(inner.cleanups) - 1; i >= 0; i-- {
			if err := attempt(inner.cleanups[i]); err != nil {
				fmt.Fprintln(os.Stderr, "bench: cleaning up:", err)
			}
		}
		_ = os.RemoveAll(inner.dir) // the whole tree goes at the end
	}()
	inner.listen()
	work(inner)
}

// about is within, for work whose failure should name its subject.
func (l *lab) about(subject string, work func(*lab)) {
	if err := attempt(func() { l.within(work) }); err != nil {
		check(fmt.Errorf("%s: %w", subject, err))
	}
}

func (l *lab) cleanup(undo func()) { l.cleanups = append(l.cleanups, undo) }

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

// write renames a file into place, as an editor saves one.
func (l *lab) write(name, content string) string {
	path := l.path(name)
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(l.path(".new"), []byte(content), 0o700))
	check(os.Rename(l.path(".new"), path))
	return path
}

// fifo makes a named pipe and holds it open, so that no child waits to open it.
func (l *lab) fifo(name string) *os.File {
	check(syscall.Mkfifo(l.path(name), 0o600))
	f := must(os.OpenFile(l.path(name), os.O_RDWR, 0))
	l.cleanup(func() { check(f.Close()) })
	return f
}

// listen writes the scripts that children run, and records when each reports.
func (l *lab) listen() {
	const shebang = "#!/bin/sh\n"
	report := fmt.Sprintf("echo \"$1 $$\" >%s\n", l.path("arrivals"))
	l.write("once", shebang+report)
	l.write("resident", shebang+report+"exec sleep 900\n")
	l.fifo("silent")
	trap := fmt.Sprintf("trap 'echo \"$1-stopped $$\" >%s; exit' TERM INT\n", l.path("arrivals"))
	l.write("reports-stop", shebang+trap+report+"read line <"+l.path("silent")+"\n")
	lines := bufio.NewScanner(l.fifo("arrivals"))
	go func() {
		for lines.Scan() {
			name, pid, _ := strings.Cut(lines.Text(), " ")
			n, _ := strconv.Atoi(pid)
			l.arrivals <- arrival{name, n, time.Now()}
		}
	}()
}

func (l *lab) arrival() arrival {
	select {
	case a := <-l.arrivals:
		return a
	case <-l.ctx.Done():
		panic(failure{l.ctx.Err()})
	case <-time.After(timeout):
		panic(failure{fmt.Errorf("no child reported within %v", timeout)})
	}
}

// untilReport times from act until a child reports with that name.
func (l *lab) untilReport(name string, act func()) figure {
	began := time.Now()
	act()
	var a arrival
	if err := attempt(func() { a = l.arrival() }); err != nil {
		check(fmt.Errorf("waiting for %s: %w", name, err))
	}
	if a.name != name {
		check(fmt.Errorf("%q reported, and not %q", a.name, name))
	}
	return took(a.at.Sub(began))
}

// command has nothing of the person's environment but PATH. pm2's two variables keep it from calling home.
func (l *lab) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = l.dir
	cmd.Env = []string{
		"HOME=" + l.dir, "XDG_RUNTIME_DIR=" + l.dir, "PATH=" + l.path("bin") + ":" + os.Getenv("PATH"), "TERM=xterm-256color", "LANG=C.UTF-8",
		"PM2_DISCRETE_MODE=true", "PM2_DISABLE_VERSION_CHECK=true",
	}
	return cmd
}

func (l *lab) run(argv ...string) string {
	check(l.ctx.Err())
	var out, errs bytes.Buffer
	cmd := l.command(argv...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &out, &errs, time.Second
	if err := cmd.Run(); err != nil {
		check(fmt.Errorf("%s: %w\n%.2000s%.2000s", strings.Join(argv, " "), err, &errs, &out))
	}
	return out.String()
}

// time returns the median of n runs of a command.
func (l *lab) time(n int, argv ...string) figure {
	return median(n, func(int) figure {
		began := time.Now()
		l.run(argv...)
		return took(time.Since(began))
	})
}

// daemon starts a program that stays in the foreground, and ends it with the lab.
func (l *lab) daemon(argv ...string) int {
	cmd := l.command(argv...)
	log := must(os.Create(l.path(filepath.Base(argv[0]) + ".out")))
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	check(cmd.Start())
	l.cleanup(func() { end(cmd) })
	return cmd.Process.Pid
}

// end stops a process of ours, which may have gone already.
func end(cmd *exec.Cmd) {
	_ = cmd.Process.Signal(syscall.SIGTERM)
	defer time.AfterFunc(timeout, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait()
}

func (l *lab) await(what string, every time.Duration, done func() bool) {
	for deadline := time.Now().Add(timeout); !done(); l.sleep(every) {
		if time.Now().After(deadline) {
			check(fmt.Errorf("waited %v for %s", timeout, what))
		}
	}
}

func (l *lab) sleep(d time.Duration) {
	select {
	case <-l.ctx.Done():
		check(l.ctx.Err())
	case <-time.After(d):
	}
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
