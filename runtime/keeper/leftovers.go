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
	p, _ := readProcess(pid) // one that has gone already needs no start time
	return Identity{PID: pid, Start: p.start, Boot: bootID()}
}

func (id Identity) runs() bool {
	p, ok := readProcess(id.PID)
	return ok && !p.zombie && p.start == id.Start && id.Boot == bootID()
}

// endLeftovers ends the trees of an earlier keeper, all at once: SIGTERM, and after the longest grace SIGKILL.
// A process belongs to one by its identity, by the token in its environment, by
// sharing a session that one of those started, or by descending from any of them.
func endLeftovers(leftovers []rosterEntry) error {
	s := leftoverSearch{
		tokens:   map[string]rosterEntry{},
		leaders:  map[int]rosterEntry{},
		examined: map[Identity]bool{},
	}
	for _, l := range leftovers {
		s.tokens[l.Token] = l
		if l.Identity.Boot == bootID() && l.Identity.PID > 0 {
			s.leaders[l.Identity.PID] = l
		}
	}
	began := Awake()
	for pause := time.Duration(0); ; pause = nextPoll(pause) {
		time.Sleep(pause)
		if err := s.refresh(); err != nil {
			return fmt.Errorf("look for leftover processes: %w", err)
		}
		waited := Awake() - began
		if len(s.found) == 0 || waited > s.grace+killWait {
			return nil
		}
		s.found = slices.DeleteFunc(s.found, func(p processInfo) bool {
			if pause == 0 {
				return !sendSignal(p.pid, syscall.SIGTERM)
			}
			return waited >= s.grace && !sendSignal(p.pid, syscall.SIGKILL)
		})
		if len(s.found) == 0 {
			return nil
		}
	}
}

// leftoverSearch finds the processes that belong to some roster entries.
type leftoverSearch struct {
	tokens  map[string]rosterEntry
	leaders map[int]rosterEntry
	// examined spares reading an environment twice.
	examined map[Identity]bool
	found    []processInfo
	// grace is the longest among the trees of which anything was found.
	grace time.Duration
}

func (s *leftoverSearch) refresh() error {
	all, err := listProcesses()
	if err != nil {
		return err
	}
	// This daemon may itself have been started by a leftover.
	all = slices.DeleteFunc(all, func(p processInfo) bool { return p.pid == os.Getpid() })
	t := newProcessTable(all)
	roots := s.found
	sessions := map[int]bool{}
	for _, p := range all {
		id := Identity{PID: p.pid, Start: p.start, Boot: bootID()}
		if s.examined[id] {
			continue
		}
		s.examined[id] = true
		if owner, ok := s.ownerOf(id); ok {
			roots = append(roots, p)
			s.grace = max(s.grace, owner.Grace)
			// A session's id alone proves nothing once its leader has gone: it may be a stranger's by now.
			if _, recorded := s.leaders[p.session]; recorded || p.session == p.pid {
				sessions[p.session] = true
			}
		}
	}
	for session := range sessions {
		roots = append(roots, t.sessions[session]...)
	}
	s.found = t.tree(roots)
	return nil
}

func (s *leftoverSearch) ownerOf(id Identity) (rosterEntry, bool) {
	if owner := s.leaders[id.PID]; owner.Identity == id {
		return owner, true
	}
	owner, ok := s.tokens[tokenOf(id.PID)]
	return owner, ok
}

// tokenOf returns the token in a process's environment, or "".
func tokenOf(pid int) string {
	for _, v := range environOf(pid) {
		if token, ok := strings.CutPrefix(v, tokenVariable+"="); ok {
			return token
		}
	}
	return ""
}
