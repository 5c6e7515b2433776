package keeper

import "slices"

// entry is a line of the system's process table.
type entry struct {
	pid, parent, group, session int
	// start tells it from a later process with the same pid.
	start  uint64
	zombie bool
}

// table is a view of the process table, for one turn.
type table struct {
	entry    func(pid int) (entry, bool)
	children func(pid int) []int
	// sessions holds, by session, at least the members that have lost their parent.
	sessions map[int][]entry
}

func tableOf(entries []entry) *table {
	byPID, byParent, sessions := make(map[int]entry, len(entries)), map[int][]int{}, map[int][]entry{}
	for _, e := range entries {
		byPID[e.pid] = e
		byParent[e.parent] = append(byParent[e.parent], e.pid)
		sessions[e.session] = append(sessions[e.session], e)
	}
	return &table{
		entry:    func(pid int) (entry, bool) { e, ok := byPID[pid]; return e, ok },
		children: func(pid int) []int { return byParent[pid] },
		sessions: sessions,
	}
}

// family returns those of roots that still run, and all that run below them.
func (t *table) family(roots []entry) []entry {
	var found []entry
	seen := map[int]bool{}
	add := func(pid int, is func(entry) bool) {
		if seen[pid] {
			return
		}
		if e, ok := t.entry(pid); ok && is(e) {
			seen[pid], found = true, append(found, e)
		}
	}
	for _, root := range roots {
		add(root.pid, func(e entry) bool { return e.start == root.start })
	}
	for i := 0; i < len(found); i++ {
		parent := found[i]
		for _, pid := range t.children(parent.pid) {
			add(pid, func(e entry) bool { return e.start >= parent.start })
		}
	}
	return slices.DeleteFunc(found, func(e entry) bool { return e.zombie })
}
