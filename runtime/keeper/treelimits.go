package keeper

import (
	"maps"
	"time"
)

const (
	// The trees are looked at every watchEvery, and for no more than one part in watchShare of the time.
	watchEvery = 200 * time.Millisecond
	watchShare = 20
)

// Limits bounds a process together with its descendants. Zero means no limit.
type Limits struct {
	Memory    int64 `json:"memory,omitempty"`
	Processes int   `json:"processes,omitempty"`
}

// Limit names one of the Limits.
type Limit string

// The limits. Their values are part of the protocol.
const (
	MemoryLimit  Limit = "max_memory"
	ProcessLimit Limit = "max_processes"
)

// needsWatching is true for a limit that no cgroup enforces. A cgroup counts threads, not processes.
func (c *child) needsWatching() bool {
	return c.limits.Processes > 0 || c.limits.Memory > 0 && c.cgroup == ""
}

// watchLimits kills each tree that is over a limit, and calls itself again while there is one to watch.
func (k *keeper) watchLimits() {
	// Reading a process's memory can take long, so another goroutine does it, on copies.
	copies := map[*child]*child{}
	for _, c := range k.running {
		if c.needsWatching() {
			copies[c] = &child{token: c.token, process: c.process, limits: c.limits}
		}
	}
	if len(copies) == 0 {
		k.watchingLimits = false
		return
	}
	running := maps.Clone(k.running)
	go func() {
		began := Awake()
		t := descendants(func(pid int) bool { return running[pid] != nil })
		for c, watched := range copies {
			watched.updateTree(t)
			if limit := watched.limitExceeded(); limit != "" {
				k.events <- func() { k.killForLimit(c, limit) }
			}
		}
		k.after(max(watchEvery, watchShare*(Awake()-began)), k.watchLimits)
	}()
}

func (k *keeper) killForLimit(c *child, limit Limit) {
	if !c.finished {
		c.exceeded = limit
		k.kill(c)
	}
}

func (c *child) limitExceeded() Limit {
	total := func(bytesOf func(processInfo) int64) (sum int64) {
		for _, p := range c.tree {
			sum += bytesOf(p)
		}
		return sum
	}
	// The resident size is cheap to read, but counts shared pages in every process that has them.
	resident := func(p processInfo) int64 { return p.resident }
	switch l := c.limits; {
	case l.Processes > 0 && len(c.tree) > l.Processes:
		return ProcessLimit
	case l.Memory > 0 && c.cgroup == "" && total(resident) > l.Memory && total(privateMemory) > l.Memory:
		return MemoryLimit
	}
	return ""
}
