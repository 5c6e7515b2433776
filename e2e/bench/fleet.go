package main

import (
	"fmt"
	"strings"
	"syscall"
	"time"
)

const (
	fleetSize  = 200
	idleWindow = 10 * time.Second
)

type fleetFigures struct {
	cold, list, crash, idle        figure
	ownMemory, fileMemory, threads figure
	starts                         []figure
}

// launch starts a fleet, and counts that toward the figure for a cold start.
func (f *fleetFigures) launch(l *lab, s supervisor) map[string]arrival {
	started, cold := l.launch(s, l.residents(fleetSize))
	f.starts = append(f.starts, cold)
	f.cold = median(len(f.starts), func(i int) figure { return f.starts[i] })
	return started
}

func fleet(l *lab, t *table) {
	got := map[string]*fleetFigures{}
	var names []string
	for _, name := range []string{ours, supervisord, pm2, tmux, ptyFloor} {
		got[name] = new(fleetFigures)
		if available(name) {
			names = append(names, name)
			for range 4 {
				l.about(name, func(l *lab) { got[name].launch(l, l.supervisor(name)) })
			}
		}
	}
	standingFleets(l, names, got, nil)

	row := func(work string, pick func(*fleetFigures) figure, aims map[string]target) {
		for _, name := range []string{supervisord, pm2, tmux, ptyFloor} {
			if aim, ok := aims[name]; ok {
				t.add(work, pick(got[ours]), name, pick(got[name]), aim)
			}
		}
	}
	row("Cold start of 200 residents", func(f *fleetFigures) figure { return f.cold },
		map[string]target{supervisord: better(4), pm2: better(4), tmux: noTarget, ptyFloor: within(1.5)})
	row("`list` of 200", func(f *fleetFigures) figure { return f.list },
		map[string]target{supervisord: better(15), pm2: better(15), tmux: noTarget})
	row("Crash to restart", func(f *fleetFigures) figure { return f.crash },
		map[string]target{supervisord: noTarget, pm2: better(2), ptyFloor: noTarget})
	row("Memory with 200 residents: its own pages", func(f *fleetFigures) figure { return f.ownMemory },
		map[string]target{supervisord: noTarget, pm2: noTarget, tmux: noTarget})
	row("Memory with 200 residents: pages of its binary and libraries", func(f *fleetFigures) figure { return f.fileMemory },
		map[string]target{supervisord: noTarget, pm2: noTarget, tmux: noTarget})
	t.add("Threads with 200 residents", got[ours].threads, "the budget", figure{29, threadCount}, better(1))
	row("Idle CPU with 200 residents (and 200 schedules)", func(f *fleetFigures) figure { return f.idle },
		map[string]target{supervisord: better(4), pm2: noTarget, tmux: noTarget})
}

// standingFleets measures each supervisor in turn and leaves it up, so that one idle window serves for all.
func standingFleets(l *lab, names []string, got map[string]*fleetFigures, standing [][]int) {
	if len(standing) == len(names) {
		for i, idle := range l.idleCPU(idleWindow, standing...) {
			got[names[i]].idle = idle
		}
		return
	}
	name := names[len(standing)]
	l.within(func(inner *lab) {
		s := inner.supervisor(name)
		if err := attempt(func() { measureFleet(inner, s, got[name]) }); err != nil {
			check(fmt.Errorf("%s: %w", name, err))
		}
		if h, ok := s.(*harness); ok {
			h.save(scheduleTables(fleetSize))
			h.run(h.cli("reload", "--wait")...)
		}
		standingFleets(l, names, got, append(standing, s.pids()))
	})
}

func measureFleet(l *lab, s supervisor, f *fleetFigures) {
	started := f.launch(l, s)
	l.sleep(2 * time.Second)
	if argv := s.list(); argv != nil {
		pids := s.pids()
		f.ownMemory = ownMemory(pids)
		f.fileMemory = fileMemory(pids)
		f.threads = threads(pids)
		if last := fmt.Sprint("r", fleetSize-1); !strings.Contains(l.run(argv...), last) {
			check(fmt.Errorf("%s does not show %s", argv, last))
		}
		f.list = l.time(9, argv...)
	}
	if _, ok := s.(*tmuxPeer); ok {
		return // it restarts nothing
	}
	// Each crash is another resident's first, so no back-off applies.
	f.crash = median(7, func(i int) figure {
		l.sleep(50 * time.Millisecond)
		victim := started[fmt.Sprint("r", i)]
		return l.untilReport(victim.name, func() { check(syscall.Kill(victim.pid, syscall.SIGKILL)) })
	})
}
