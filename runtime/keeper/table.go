package keeper

import (
	"hash/fnv"
	"os"
	"slices"
)

// processInfo is a line of the system's process table.
type processInfo struct {
	pid, parent, group, session int
	// start tells it from a later process with the same pid.
	start  uint64
	zombie bool
	// ignored has a bit for each signal that it ignores, and resident counts its bytes in memory. Only Linux fills them.
	ignored  uint64
	resident int64
}

// processTable is a view of the system's process table, for one turn.
type processTable struct {
	get      func(pid int) (processInfo, bool)
	children func(pid int) []int
	// sessions holds, by session, at least the members that have lost their parent.
	sessions map[int][]processInfo
	// orphans holds at least the keeper's descendants that have lost their parent, and byMark holds them by mark.
	orphans []processInfo
	byMark  map[mark][]processInfo
}

// mark stands for a token. Every descendant of a process inherits it, also one that leaves its session.
type mark uint64

func markOf(token string) mark {
	sum := fnv.New64a()
	sum.Write([]byte(token))
	return mark(sum.Sum64() >> 1)
}

func (t *processTable) orphansMarked(m mark) []processInfo {
	if t.byMark == nil {
		t.byMark = map[mark][]processInfo{}
		for _, p := range t.orphans {
			found := readMark(p.pid)
			t.byMark[found] = append(t.byMark[found], p)
		}
	}
	return t.byMark[m]
}

func newProcessTable(all []processInfo) *processTable {
	byPID := make(map[int]processInfo, len(all))
	byParent := map[int][]int{}
	sessions := map[int][]processInfo{}
	var orphans []processInfo
	for _, p := range all {
		if p.parent == 1 || p.parent == os.Getpid() {
			orphans = append(orphans, p)
		}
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
		orphans:  orphans,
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
	// A zombie that the keeper has yet to reap counts, because it may have forked since the orphans were listed.
	return slices.DeleteFunc(found, func(p processInfo) bool { return p.zombie && p.parent != os.Getpid() })
}
