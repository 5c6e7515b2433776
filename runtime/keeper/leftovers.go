package keeper

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// killWait is how long a leftover gets to go after SIGKILL. One that is stuck in the kernel will never run again.
const killWait = 5 * time.Second

// Identity tells a process from any other that has had or will have its pid.
type Identity struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"`
	Boot  string `json:"boot"`
}

func identify(pid int) Identity {
	e, _ := lookUp(pid) // one that has gone already needs no start time
	return Identity{PID: pid, Start: e.start, Boot: bootID()}
}

func (id Identity) runs() bool {
	e, ok := lookUp(id.PID)
	return ok && !e.zombie && e.start == id.Start && id.Boot == bootID()
}

// endLeftovers ends the trees of an earlier keeper, all at once: SIGTERM, and after the longest grace SIGKILL.
// A process belongs to one by its identity, by the token in its environment, by
// sharing a session that one of those started, or by descending from any of them.
func endLeftovers(leftovers []enrolment) error {
	h := hunt{tokens: map[string]enrolment{}, leaders: map[int]enrolment{}, examined: map[Identity]bool{}}
	for _, l := range leftovers {
		h.tokens[l.Token] = l
		if l.Identity.Boot == bootID() && l.Identity.PID > 0 {
			h.leaders[l.Identity.PID] = l
		}
	}
	began := Awake()
	for pause := time.Duration(0); ; pause = min(max(2*pause, firstReview), slowReview) {
		time.Sleep(pause)
		if err := h.search(); err != nil {
			return fmt.Errorf("look for leftover processes: %w", err)
		}
		waited := Awake() - began
		if len(h.found) == 0 || waited > h.grace+killWait {
			return nil
		}
		h.found = slices.DeleteFunc(h.found, func(e entry) bool {
			if pause == 0 {
				return !deliver(e.pid, syscall.SIGTERM)
			}
			return waited >= h.grace && !deliver(e.pid, syscall.SIGKILL)
		})
		if len(h.found) == 0 {
			return nil
		}
	}
}

type hunt struct {
	tokens  map[string]enrolment
	leaders map[int]enrolment
	// examined spares reading an environment twice.
	examined map[Identity]bool
	found    []entry
	// grace is the longest among the trees of which anything was found.
	grace time.Duration
}

func (h *hunt) search() error {
	entries, err := census()
	if err != nil {
		return err
	}
	// This daemon may itself have been started by a leftover.
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.pid == os.Getpid() })
	t, roots := tableOf(entries), h.found
	sessions := map[int]bool{}
	for _, e := range entries {
		id := Identity{PID: e.pid, Start: e.start, Boot: bootID()}
		if h.examined[id] {
			continue
		}
		h.examined[id] = true
		if tree, ok := h.treeOf(id); ok {
			roots, h.grace = append(roots, e), max(h.grace, tree.Grace)
			// A session's id alone proves nothing once its leader has gone: it may be a stranger's by now.
			if _, recorded := h.leaders[e.session]; recorded || e.session == e.pid {
				sessions[e.session] = true
			}
		}
	}
	for session := range sessions {
		roots = append(roots, t.sessions[session]...)
	}
	h.found = t.family(roots)
	return nil
}

func (h *hunt) treeOf(id Identity) (enrolment, bool) {
	if tree := h.leaders[id.PID]; tree.Identity == id {
		return tree, true
	}
	for _, v := range environOf(id.PID) {
		if token, ok := strings.CutPrefix(v, tokenVariable+"="); ok {
			tree, ok := h.tokens[token]
			return tree, ok
		}
	}
	return enrolment{}, false
}
