package main

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
)

// terminal is a person's, with a program in it.
type terminal struct {
	*os.File
	pid    int
	hangUp func()
}

func (l *lab) terminal(argv ...string) terminal {
	cmd := l.command(argv...)
	blocking := must(pty.StartWithSize(cmd, &pty.Winsize{Cols: 120, Rows: 40}))
	// Only a copy that is made non-blocking before Go sees it honours deadlines.
	fd := must(syscall.Dup(int(blocking.Fd())))
	syscall.CloseOnExec(fd)
	check(syscall.SetNonblock(fd, true))
	check(blocking.Close())
	t := terminal{File: os.NewFile(uintptr(fd), "pty"), pid: cmd.Process.Pid}
	t.hangUp = sync.OnceFunc(func() {
		check(t.Close())
		end(cmd)
	})
	l.cleanup(t.hangUp)
	return t
}

// until reads up to text, or with "" any output.
func (t terminal) until(text string) {
	check(t.SetReadDeadline(time.Now().Add(timeout)))
	var seen []byte
	for buf := make([]byte, 16<<10); len(seen) == 0 || !bytes.Contains(seen, []byte(text)); {
		n, err := t.Read(buf)
		seen = append(seen, buf[:n]...)
		if err != nil {
			check(fmt.Errorf("waiting for %q after %q: %w", text, seen[max(0, len(seen)-500):], err))
		}
	}
}

// drain reads until nothing has come for quiet.
func (t terminal) drain(quiet time.Duration) {
	for buf := make([]byte, 16<<10); ; {
		check(t.SetReadDeadline(time.Now().Add(quiet)))
		if _, err := t.Read(buf); err != nil {
			return
		}
	}
}

func (t terminal) press(key, shows string) figure {
	began := time.Now()
	must(t.WriteString(key))
	t.until(shows)
	return took(time.Since(began))
}

func attach(l *lab, t *table) {
	measure := func(name string) (first, echo figure) {
		if !available(name) {
			return first, echo
		}
		l.within(func(l *lab) {
			echoes := l.write("echoes", fmt.Sprintf("#!/bin/sh\nstty raw -echo\nprintf 'waiting-for-keys '\necho \"echo $$\" >%s\nexec cat\n", l.path("arrivals")))
			argv := []string{echoes, "now"}
			if s := l.supervisor(name); name != ptyFloor {
				l.launch(s, []program{{"echo", argv}})
				argv = []string{l.harness, "attach", "echo"}
				if name == tmux {
					argv = (&tmuxPeer{l}).cli("attach")
				}
			}
			first = median(11, func(int) figure {
				l.sleep(20 * time.Millisecond)
				began := time.Now()
				tty := l.terminal(argv...)
				defer tty.hangUp()
				tty.until("waiting-for-keys")
				return took(time.Since(began))
			})
			tty := l.terminal(argv...)
			tty.until("waiting-for-keys")
			tty.drain(200 * time.Millisecond)
			echo = median(301, func(int) figure {
				tty.drain(3 * time.Millisecond)
				return tty.press("z", "z")
			})
		})
		return first, echo
	}
	ourFirst, ourEcho := measure(ours)
	tmuxFirst, tmuxEcho := measure(tmux)
	_, floorEcho := measure(ptyFloor)
	t.add("Attach: key to echo", ourEcho, tmux, tmuxEcho, within(1.5))
	t.add("Attach: key to echo", ourEcho, ptyFloor, floorEcho, noTarget)
	t.add("Attach: the first screen", ourFirst, "`harness version`", l.time(21, l.harness, "version"), within(10))
	t.add("Attach: the first screen", ourFirst, tmux, tmuxFirst, noTarget)
}

// noCPU is what still counts as none: a thousandth of one core.
var noCPU = figure{0.1, percentCPU}

func dashboard(l *lab, t *table) {
	l.serve(scheduleTables(1000))
	tty := l.terminal(l.harness)
	tty.until("s100")
	tty.drain(2 * time.Second)
	key := median(31, func(int) figure {
		tty.drain(70 * time.Millisecond)
		return tty.press("j", "")
	})
	tty.drain(300 * time.Millisecond)
	t.add("Dashboard of 1,000: a key", key, "a frame at 60 Hz", took(time.Second/60), better(1))
	t.add("Dashboard of 1,000: idle", l.idleCPU(4*time.Second, []int{tty.pid})[0], "the budget", noCPU, better(1))
	initTime := median(11, func(int) figure { return l.initTime() })
	t.add("The TUI's packages at the start of a command", initTime, "the budget", took(2*time.Millisecond), better(1))
}

// initTime adds up what the runtime reports for initialising the TUI and the libraries that come with it.
func (l *lab) initTime() figure {
	cmd := l.command(l.harness, "version")
	cmd.Env = append(cmd.Env, "GODEBUG=inittrace=1")
	total := figure{unit: milliseconds}
	for line := range strings.Lines(string(must(cmd.CombinedOutput()))) {
		// init PACKAGE @1.2 ms, 0.03 ms clock, 128 bytes, 4 allocs
		words := strings.Fields(line)
		for _, part := range []string{"charm", "/tui", "runewidth", "uniseg", "clipperhouse", "terminfo", "colorful", "catppuccin", "clipboard", "muesli"} {
			if len(words) > 4 && words[0] == "init" && strings.Contains(words[1], part) {
				total.value += must(strconv.ParseFloat(words[4], 64))
				break
			}
		}
	}
	return total
}
