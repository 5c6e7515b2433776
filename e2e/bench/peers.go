package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/creack/pty"
)

// program is a child to supervise. No word of its argv needs quoting.
type program struct {
	name string
	argv []string
}

func (l *lab) resident(name string) program { return program{name, []string{l.path("resident"), name}} }

func (l *lab) residents(n int) []program {
	programs := make([]program, n)
	for i := range programs {
		programs[i] = l.resident(fmt.Sprint("r", i))
	}
	return programs
}

// supervisor is Harness or a peer, with its default settings. It is stopped with its lab.
type supervisor interface {
	// prepare writes the config, and start starts from it with nothing running.
	prepare([]program)
	start()
	// add does all that a person must to have one more program run.
	add(program)
	// list is the command that lists everything, or nil.
	list() []string
	// pids are its own processes, without the children.
	pids() []int
	log(name string) string
}

// The names of the supervisors. That of a peer is also its executable's.
const (
	ours        = "Harness"
	supervisord = "supervisord"
	pm2         = "pm2"
	tmux        = "tmux"
	ptyFloor    = "the PTY floor"
	pipeFloor   = "the pipe floor"
)

func available(name string) bool {
	return name == ours || name == ptyFloor || name == pipeFloor || installed(name)
}

func (l *lab) supervisor(name string) supervisor {
	switch name {
	case supervisord:
		return &supervisordPeer{lab: l}
	case pm2:
		return &pm2Peer{lab: l}
	case tmux:
		return &tmuxPeer{lab: l}
	case ptyFloor, pipeFloor:
		return &floor{lab: l, pipes: name == pipeFloor}
	}
	return &harness{lab: l}
}

type supervisordPeer struct {
	*lab
	config string
	pid    int
}

func (s *supervisordPeer) prepare(programs []program) {
	if s.config == "" {
		s.config = fmt.Sprintf(`[supervisord]
nodaemon=true
silent=true
minfds=4096
logfile=%[1]s/supervisord.log
pidfile=%[1]s/supervisord.pid
childlogdir=%[1]s
[unix_http_server]
file=%[1]s/s.sock
[supervisorctl]
serverurl=unix://%[1]s/s.sock
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
`, s.dir)
	}
	for _, p := range programs {
		s.config += s.section(p)
	}
	s.write("supervisord.conf", s.config)
}

func (s *supervisordPeer) section(p program) string {
	const format = "[program:%s]\ncommand=%s\nautorestart=true\nstartsecs=0\nstdout_logfile=%s\n"
	return fmt.Sprintf(format, p.name, strings.Join(p.argv, " "), s.log(p.name))
}

func (s *supervisordPeer) start() { s.pid = s.daemon(supervisord, "-c", s.path("supervisord.conf")) }

func (s *supervisordPeer) ctl(verb string) []string {
	return []string{"supervisorctl", "-c", s.path("supervisord.conf"), verb}
}

func (s *supervisordPeer) add(p program) {
	s.prepare([]program{p})
	s.run(s.ctl("update")...)
}

func (s *supervisordPeer) edit(from, to program) { s.replace(s.section(from), s.section(to)) }

func (s *supervisordPeer) remove(p program) { s.replace(s.section(p), "") }

func (s *supervisordPeer) replace(from, to string) {
	s.config = strings.Replace(s.config, from, to, 1)
	s.write("supervisord.conf", s.config)
	s.run(s.ctl("update")...)
}

func (s *supervisordPeer) list() []string         { return s.ctl("status") }
func (s *supervisordPeer) pids() []int            { return []int{s.pid} }
func (s *supervisordPeer) log(name string) string { return s.path(name + ".log") }

type pm2Peer struct {
	*lab
	apps []pm2App
}

type pm2App struct {
	Name        string   `json:"name"`
	Script      string   `json:"script"`
	Args        []string `json:"args"`
	Interpreter string   `json:"interpreter"`
	OutFile     string   `json:"out_file"`
}

func (s *pm2Peer) prepare(programs []program) {
	for _, p := range programs {
		s.apps = append(s.apps, pm2App{p.name, p.argv[0], p.argv[1:], "none", s.log(p.name)})
	}
	s.write("apps.json", toJSON(map[string][]pm2App{"apps": s.apps}))
}

func (s *pm2Peer) start() {
	s.cleanup(func() { s.run(pm2, "kill") })
	s.run(pm2, "start", "apps.json")
}

func (s *pm2Peer) add(p program) {
	s.prepare([]program{p})
	s.run(pm2, "start", "apps.json", "--only", p.name)
}

// edit relies on "pm2 start" restarting an app that is running, with its new definition.
func (s *pm2Peer) edit(from, to program) {
	s.forget(from)
	s.add(to)
}

func (s *pm2Peer) remove(p program) {
	s.forget(p)
	s.prepare(nil)
	s.run(pm2, "delete", p.name)
}

func (s *pm2Peer) forget(p program) {
	s.apps = slices.DeleteFunc(s.apps, func(app pm2App) bool { return app.Name == p.name })
}

func (s *pm2Peer) pids() []int {
	return []int{must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile(s.path(".pm2/pm2.pid")))))))}
}

func (s *pm2Peer) list() []string         { return []string{pm2, "list"} }
func (s *pm2Peer) log(name string) string { return s.path(name + ".log") }

type tmuxPeer struct{ *lab }

func (s *tmuxPeer) cli(args ...string) []string {
	return append([]string{tmux, "-S", s.path("t.sock"), "-f", s.path("tmux.conf")}, args...)
}

func (s *tmuxPeer) prepare(programs []program) {
	config := "set -g status off\n"
	for i, p := range programs {
		verb := "new-window"
		if i == 0 {
			verb = "new-session"
		}
		config += fmt.Sprintf("%s -d -n %s %s\n", verb, p.name, strings.Join(p.argv, " "))
	}
	s.write("tmux.conf", config)
}

func (s *tmuxPeer) start() {
	s.cleanup(func() { s.run(s.cli("kill-server")...) })
	s.run(s.cli("start-server")...)
}

func (s *tmuxPeer) add(p program) { s.run(append(s.cli("new-window", "-d"), p.argv...)...) }

func (s *tmuxPeer) list() []string { return s.cli("list-windows", "-a") }

func (s *tmuxPeer) pids() []int {
	return []int{must(strconv.Atoi(strings.TrimSpace(s.run(s.cli("display", "-p", "#{pid}")...))))}
}

// log turns logging on, which tmux does not do by itself.
func (s *tmuxPeer) log(name string) string {
	s.run(s.cli("pipe-pane", "-t", ":"+name, "exec cat >"+s.path(name+".log"))...)
	return s.path(name + ".log")
}

// floor does the least that any supervisor must, from within this process: start, copy output to a file, start again.
type floor struct {
	*lab
	pipes    bool
	programs []program

	mu      sync.Mutex
	running map[string]*exec.Cmd
	gone    sync.WaitGroup
}

func (s *floor) prepare(programs []program) { s.programs = programs }

func (s *floor) start() {
	s.running = map[string]*exec.Cmd{}
	s.cleanup(func() {
		s.mu.Lock()
		for _, cmd := range s.running {
			_ = cmd.Process.Kill()
		}
		s.running = nil
		s.mu.Unlock()
		s.gone.Wait()
	})
	for _, p := range s.programs {
		s.add(p)
	}
}

func (s *floor) add(p program) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		return
	}
	cmd := s.command(p.argv...)
	var out io.ReadCloser
	if s.pipes {
		out = must(cmd.StdoutPipe())
		check(cmd.Start())
	} else {
		out = must(pty.Start(cmd))
	}
	s.running[p.name] = cmd
	s.gone.Go(func() {
		if log, err := os.Create(s.log(p.name)); err == nil {
			// The wrappers keep io.CopyBuffer to plain reads and writes. A PTY ends with an error.
			_, _ = io.CopyBuffer(struct{ io.Writer }{log}, struct{ io.Reader }{out}, make([]byte, 64<<10))
			_ = log.Close()
		}
		_ = cmd.Wait()
		_ = out.Close()
		if err := attempt(func() { s.add(p) }); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
		}
	})
}

func (s *floor) list() []string         { return nil }
func (s *floor) pids() []int            { return nil }
func (s *floor) log(name string) string { return s.path(name + ".log") }

// launch starts programs under s, and returns when each started and how long it was until all had.
func (l *lab) launch(s supervisor, programs []program) (map[string]arrival, figure) {
	s.prepare(programs)
	began := time.Now()
	s.start()
	started := map[string]arrival{}
	var last arrival
	for len(started) < len(programs) {
		last = l.arrival()
		started[last.name] = last
	}
	return started, took(last.at.Sub(began))
}
