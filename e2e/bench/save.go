package main

import (
	"fmt"
	"time"
)

// editor is a supervisor with a config file. Like add, each method saves the file
// and then runs whatever command a person must run to apply it.
type editor interface {
	edit(from, to program)
	remove(program)
}

type saveFigures struct{ add, edit, remove figure }

func saves(l *lab, t *table) {
	got := map[string]saveFigures{}
	for _, name := range []string{ours, supervisord, pm2, tmux} {
		if available(name) {
			l.about(name, func(l *lab) { got[name] = measureSaves(l, l.supervisor(name)) })
		}
	}
	const added = "Save of an addition, until its process runs"
	peers := []string{supervisord, pm2}
	for _, name := range peers {
		t.add(added, got[ours].add, name, got[name].add, better(6))
	}
	t.add(added, got[ours].add, "tmux (no config)", got[tmux].add, noTarget)
	for _, name := range peers {
		t.add("Save of an edit, until the new process runs", got[ours].edit, name, got[name].edit, better(6))
	}
	for _, name := range peers {
		t.add("Save of a removal, until its process is signalled", got[ours].remove, name, got[name].remove, better(6))
	}
}

// measureSaves adds programs to a running fleet, edits others, and removes the first ones again.
func measureSaves(l *lab, s supervisor) (f saveFigures) {
	const rounds, pause = 7, 300 * time.Millisecond
	l.launch(s, l.residents(fleetSize))
	l.sleep(2 * time.Second)
	added := func(i int) program {
		name := fmt.Sprint("added", i)
		return program{name, []string{l.path("reports-stop"), name}}
	}
	f.add = median(rounds, func(i int) figure {
		l.sleep(pause)
		return l.untilReport(added(i).name, func() { s.add(added(i)) })
	})
	e, ok := s.(editor)
	if !ok {
		return f
	}
	f.edit = median(rounds, func(i int) figure {
		l.sleep(pause)
		from := l.resident(fmt.Sprint("r", i))
		to := program{from.name, l.resident("edited").argv}
		return l.untilReport("edited", func() { e.edit(from, to) })
	})
	f.remove = median(rounds, func(i int) figure {
		l.sleep(pause)
		return l.untilReport(added(i).name+"-stopped", func() { e.remove(added(i)) })
	})
	return f
}
