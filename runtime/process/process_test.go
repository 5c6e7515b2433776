package process

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"harness/runtime/keeper"
)

func TestQuickExitsKeepTheirCodeAndLastOutput(t *testing.T) {
	underKeeper(t, "", func(c *controller) {
		const n = 200
		var starts sync.WaitGroup
		for i := range n {
			s := c.shell(fmt.Sprint(i), fmt.Sprintf("printf 'last %d'; exit %d", i, i))
			s.Pipes = i%2 == 0
			starts.Go(func() { c.start(s) })
		}
		starts.Wait()
		for i := range n {
			token := fmt.Sprint(i)
			if e, log := c.exit(token), c.file(token+".log"); e.Code != i || log != "last "+token+"\n" {
				c.Errorf("process %d: %+v, log %q", i, e, log)
			}
		}
	})
}

func TestStartIsIdempotentByToken(t *testing.T) {
	const script = "echo $$ >> pids"
	underKeeper(t, "", func(c *controller) {
		if first, second := c.start(c.shell("a", script)), c.start(c.shell("a", script)); first != second {
			c.Errorf("%v, then %v", first, second)
		}
		c.exit("a")
		c.crash()
	}, func(c *controller) {
		if again := c.start(c.shell("a", script)); c.file("pids") != fmt.Sprintln(again.PID) {
			c.Errorf("started %v, and these ran: %q", again, c.file("pids"))
		}
	})
}

func TestSpawnErrorsKeepTheirCause(t *testing.T) {
	underKeeper(t, "", func(c *controller) {
		for want, change := range map[error]func(*Spec){
			syscall.E2BIG:  func(s *Spec) { s.Argv = append(s.Argv, strings.Repeat("x", 4<<20)) },
			syscall.EINVAL: func(s *Spec) { s.Argv = append(s.Argv, "a\x00b") },
			syscall.ENOENT: func(s *Spec) { s.Path = "/no/such/program" },
		} {
			s := c.shell("a", "true")
			change(&s)
			if _, err := c.Start(Command{Command: s.Command}, s.Output, s.Checkpoint); !errors.Is(err, want) {
				c.Errorf("got %v, want %v", err, want)
			}
		}
	})
}

func TestArgumentsAndPromptArriveByteForByte(t *testing.T) {
	underKeeper(t, "", func(c *controller) {
		const odd = "caf\xe9 \xff<\u2028>"
		s := c.shell("a", `printf %s "$0$V" > args; cat > prompt; test -t 1 && stty size < /dev/tty`)
		s.Argv, s.Env, s.Stdin = append(s.Argv, odd), append(s.Env, "V="+odd), bytes.Repeat([]byte("\x00\xffa\r\n\x04\x03b"), 8<<20)
		c.start(s)
		if c.exit("a"); c.file("args") != odd+odd || c.file("prompt") != string(s.Stdin) || c.file("a.log") != "24 80\n" {
			c.Errorf("args %q, %d bytes of prompt, log %q", c.file("args"), len(c.file("prompt")), c.file("a.log"))
		}

		empty, unread := c.shell("empty", "cat"), c.shell("unread", "exit 4")
		empty.Stdin, unread.Stdin = []byte{}, make([]byte, 1<<20)
		c.start(empty)
		c.start(unread)
		if a, b := c.exit("empty"), c.exit("unread"); a.Code != 0 || b.Code != 4 {
			c.Errorf("%+v, %+v", a, b)
		}
	})
}

func TestChildrenInheritNothingStray(t *testing.T) {
	needLinux(t)
	underKeeper(t, "trap '' HUP INT QUIT PIPE USR1 TSTP TTIN TTOU CONT; exec 7</dev/null; ulimit -Sn 200", func(c *controller) {
		_, err := c.client.Listen("web", "tcp", "127.0.0.1:0")
		c.check(err)
		c.start(c.shell("other", "exec sleep 300"))
		c.start(c.shell("a", `ls -1 /proc/$$/fd; ulimit -Sn; exec grep -E 'Sig(Ign|Blk)' /proc/self/status`))
		c.exit("a")
		if got := strings.Join(strings.Fields(c.file("a.log")), " "); got != "0 1 2 200 SigBlk: 0000000000000000 SigIgn: 0000000000000000" {
			c.Error(got)
		}
	})
}

func TestTerminalOpenedAgainIsStillRead(t *testing.T) {
	needLinux(t)
	underKeeper(t, "", func(c *controller) {
		c.start(c.shell("a", "exec </dev/null >/dev/null 2>&1; sleep 0.1; seq 50000 > /dev/tty"))
		if c.exit("a"); !strings.HasSuffix(c.file("a.log"), "\n50000\n") {
			c.Error("the log is cut")
		}
	})
}

func TestGrandchildDelaysTheExitOnlyWhileItWrites(t *testing.T) {
	underKeeper(t, "", func(c *controller) {
		c.start(c.shell("a", `trap '' HUP; sh -c 'echo $$ > holder; seq 50000; exec sleep 300' & await holder; exit 3`))
		holder := c.pid("holder")
		defer syscall.Kill(holder, syscall.SIGKILL)
		if e := c.exit("a"); e.Code != 3 || !alive(holder) || !strings.HasSuffix(c.file("a.log"), "\n50000\n") {
			c.Errorf("%+v, holder alive: %v, %d bytes logged", e, alive(holder), len(c.file("a.log")))
		}
	})
}

func TestREQ18WhatRemainsOfAPipeRunsGroupIsHungUp(t *testing.T) {
	underKeeper(t, "", func(c *controller) {
		s := c.shell("a", `sh -c 'trap "touch hup; exit" HUP; echo $$ > rest; sleep 300 & wait' & await rest`)
		s.Pipes = true
		c.start(s)
		rest := c.pid("rest")
		c.eventually("the rest to go", func() bool { return !alive(rest) })
		_, err := os.Stat(filepath.Join(c.dir, "hup"))
		c.check(err)
	})
}

func TestStopOutlivesTheController(t *testing.T) {
	needLinux(t)
	// One has a session of its own, and one a group of its own and no parent.
	const tree = `stubborn='trap "" HUP TERM; echo $$ > $0; exec sleep 300'
		setsid sh -c "$stubborn" session &
		(set -m; sh -c "$stubborn" orphan &)
		touch grown; wait`
	underKeeper(t, "", func(c *controller) {
		leader := c.start(c.shell("a", tree)).PID
		c.pid("session")
		c.pid("orphan")
		c.SetCheckpoint("a", []byte("stopping"))
		c.Terminate("a", keeper.StopPolicy{})
		c.eventually("the leader to go", func() bool { return syscall.Kill(leader, 0) != nil })
		c.crash()
	}, func(c *controller) {
		if len(c.held) != 1 || string(c.held[0].Checkpoint) != "stopping" || !c.client.Info().Crashed {
			c.Errorf("held %+v, info %+v", c.held, c.client.Info())
		}
		if c.find("a").ended() || !alive(c.pid("session")) || !alive(c.pid("orphan")) {
			c.Error("the stop did not wait for descendants")
		}
		c.Kill("a")
		if e := c.exit("a"); e.Signal != "SIGTERM" || e.Code != -1 || alive(c.pid("session")) || alive(c.pid("orphan")) {
			c.Errorf("%+v, or a descendant survived", e)
		}
		c.Release("a")
		c.crash()
	}, func(c *controller) {
		if len(c.held) != 0 {
			c.Errorf("still held: %+v", c.held)
		}
	})
}

func TestSuspendedProcessActsOnTerminate(t *testing.T) {
	underKeeper(t, "", func(c *controller) {
		c.start(c.shell("a", `trap 'exit 7' TERM; echo $$ > pid; while :; do sleep 0.02; done`))
		c.check(syscall.Kill(c.pid("pid"), syscall.SIGSTOP))
		c.Terminate("a", keeper.StopPolicy{})
		if e := c.exit("a"); e.Code != 7 {
			c.Errorf("%+v", e)
		}
	})
}

func TestHandoverLosesNoOutput(t *testing.T) {
	hand := func(c *controller) {
		c.eventually("output", func() bool { return c.LastOutput("flood") != 0 })
		c.handOver()
	}
	underKeeper(t, "", func(c *controller) {
		half := c.shell("half", `printf '{"a":"hunter2'; await go; echo 'hunter2"}'; exit 5`)
		half.Pipes, half.Output.Secrets = true, []string{"hunter2hunter2"}
		c.start(half)
		c.start(c.shell("flood", `i=0; until [ -e go ]; do seq $((i+1)) $((i+1000)); i=$((i+1000)); done`))
		c.eventually("half a line", func() bool { return c.LastOutput("half") != 0 })
		hand(c)
	}, hand, hand, func(c *controller) {
		c.write("go", "")
		if e := c.exit("half"); e.Code != 5 || c.file("half.log") != `{"a":"[REDACTED]"}`+"\n" || c.client.Info().Crashed {
			c.Errorf("%+v, log %q", e, c.file("half.log"))
		}
		c.exit("flood")
		lines := strings.Fields(c.file("flood.log"))
		for i, line := range lines {
			if line != fmt.Sprint(i+1) {
				c.Fatalf("line %d is %q", i+1, line)
			}
		}
		if len(lines) == 0 || len(lines)%1000 != 0 {
			c.Errorf("%d lines", len(lines))
		}
	})
}

func TestStopSignalReachesTheNextControllerToo(t *testing.T) {
	if os.Getenv("ROLE") == "controller" {
		signal.Notify(terminated, syscall.SIGTERM)
	}
	told := func(c *controller) { c.eventually("SIGTERM", func() bool { return len(terminated) > 0 }) }
	underKeeper(t, "", func(c *controller) {
		c.check(syscall.Kill(c.client.Info().PID, syscall.SIGTERM))
		told(c)
		c.crash()
	}, told)
}

var terminated = make(chan os.Signal, 1)

func TestBinaryThatDoesNotStartIsGivenUp(t *testing.T) {
	underKeeper(t, "", func(c *controller) {
		c.start(c.shell("a", "printf one; await go; echo ' line'"))
		c.eventually("output", func() bool { return c.LastOutput("a") != 0 })
		broken := filepath.Join(c.dir, "broken")
		c.check(os.WriteFile(broken, []byte("#!/bin/sh\necho yes > \"$DIR/tried\"; exit 2\n"), 0o700))
		c.check(c.client.Replace(broken))
		c.handOver()
	}, func(c *controller) {
		c.write("go", "")
		if c.exit("a"); c.file("tried") != "yes\n" || c.file("a.log") != "one line\n" {
			c.Errorf("tried %q, log %q", c.file("tried"), c.file("a.log"))
		}
	})
}
