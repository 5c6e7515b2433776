package keeper

import "slices"

// processInfo is a line of the system's process table.
type processInfo struct {
	pid, parent, group, session int
	// start tells it from a later process with the same pid.
	start  uint64
	zombie bool
}

// processTable is a view of the system's process table, for one turn.
type processTable struct {
	get      func(pid int) (processInfo, bool)
	children func(pid int) []int
	// sessions holds, by session, at least the members that have lost their parent.
	sessions map[int][]processInfo
}

func newProcessTable(all []processInfo) *processTable {
	byPID := make(map[int]processInfo, len(all))
	byParent := map[int][]int{}
	sessions := map[int][]processInfo{}
	for _, p := range all {
		byPID[p.pid] = p
		byParent[p.parent] = append(byParent[p.parent], p.pid)
		sessions[p.session] = append(sessions[p.session], p)
	}
	return &processTable{
		get: func(pid int) (processInfo, bool) {
			p, ok := byPID[pid]
			return p, ok
		},
		children: func(pid int) []int { return byParent[pid] },
		sessions: sessions,
	}
}

// tree returns those of roots that still run, and all that run below them.
func (t *processTable) tree(roots []processInfo) []processInfo {
	var found []processInfo
	seen := map[int]bool{}
	addIf := func(pid int, matches func(processInfo) bool) {
		if seen[pid] {
			return
		}
		if p, ok := t.get(pid); ok && matches(p) {
			seen[pid] = true
			found = append(found, p)
		}
	}
	for _, root := range roots {
		addIf(root.pid, func(p processInfo) bool { return p.start == root.start })
	}
	for i := 0; i < len(found); i++ {
		parent := found[i]
		for _, pid := range t.children(parent.pid) {
			addIf(pid, func(p processInfo) bool { return p.start >= parent.start })
		}
	}
	return slices.DeleteFunc(found, func(p processInfo) bool { return p.zombie })
}
