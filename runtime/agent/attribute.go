package agent

import (
	"cmp"
	"slices"
)

// attribute decides which process owns each new session. The watches share one store. A decision is
// final, so that a process's totals never shrink.
func (o *Observer) attribute(peers []*watch) {
	var open []*session
	for _, w := range peers {
		for _, s := range w.sessions {
			if s.ownership == undecided && s.id != "" {
				open = append(open, s)
			}
		}
	}
	// Oldest first: a sub-agent follows its parent, and a one-shot takes the first session it can have begun.
	slices.SortFunc(open, func(a, b *session) int {
		return cmp.Or(a.created.Compare(b.created), cmp.Compare(len(a.parent), len(b.parent)), cmp.Compare(a.name, b.name))
	})
	for _, s := range open {
		if s.ownership != undecided {
			continue
		}
		owners, known := o.owners(peers, s)
		if !known {
			continue
		}
		if len(owners) > 1 {
			o.ambiguous.Add(1)
			for _, w := range owners {
				w.Claims.Ambiguous = true
			}
			o.log.Info("a transcript could belong to several processes, and counts for none; give each its own workdir",
				"level", "warn", "kind", peers[0].Kind, "workdir", owners[0].Workdir)
		}
		for _, w := range peers {
			if len(owners) == 1 && w == owners[0] {
				// If the owner has not found the session yet, it is attributed when the owner does.
				if mine := w.sessions[s.name]; mine != nil {
					mine.ownership = own
				}
				continue
			}
			if w.sessions[s.name] == nil {
				w.sessions[s.name] = new(*s)
			}
			w.sessions[s.name].ownership = foreign
		}
	}
}

// owners returns the watches that s could belong to, unless it is too early to say.
func (o *Observer) owners(peers []*watch, s *session) (owners []*watch, known bool) {
	var began, resumed []*watch
	var pending, resumable bool
	for _, w := range peers {
		seen := w.sessions[s.name]
		switch {
		case w.ids[s.id], seen != nil && seen.ownership == own, slices.Contains(w.Claims.Own, s.name),
			s.parent != "" && w.ownershipOf(s.parent) == own:
			return []*watch{w}, true
		case s.parent != "":
			pending = pending || w.ownershipOf(s.parent) == undecided
		case seen != nil && seen.ownership == foreign, len(w.ids) > 0, !w.worksIn(s.dir):
		case !s.created.Before(w.Started) && !s.created.After(w.Claims.Until):
		case w.Single && (w.ownSessions() > 0 || s.created.Before(w.Started) || slices.Contains(o.justEnded, s.name)):
		case w.awaitsID():
			pending = true
		case !s.created.Before(w.Started):
			began = append(began, w)
		case s.modified.After(w.Started):
			resumed = append(resumed, w)
		default:
			resumable = true
		}
	}
	if len(began) == 0 {
		began = resumed
	}
	// Wait for a stream that may still name the session, unless a candidate has ended and needs its totals now.
	if pending && !slices.ContainsFunc(began, func(w *watch) bool { return w.final }) {
		return nil, false
	}
	return began, len(began) > 0 || !resumable
}

// ownershipOf returns foreign for a session that the watch has not found.
func (w *watch) ownershipOf(id string) ownership {
	for _, s := range w.sessions {
		if s.id == id {
			return s.ownership
		}
	}
	return foreign
}

// claims is zero until the process has had to share its directory.
func (w *watch) claims() Claims {
	c := Claims{Until: w.Claims.Until, Ambiguous: w.Claims.Ambiguous}
	for name, s := range w.sessions {
		switch {
		case s.parent != "":
		case s.ownership == own:
			c.Own = append(c.Own, name)
		case s.ownership == foreign && w.worksIn(s.dir) && !s.created.Before(w.Started):
			c.Until = later(c.Until, s.created)
		}
	}
	if c.Until.IsZero() || len(w.ids) > 0 {
		return Claims{Ambiguous: c.Ambiguous}
	}
	c.Own = slices.Compact(slices.Sorted(slices.Values(append(c.Own, w.Claims.Own...))))
	return c
}

func (w *watch) worksIn(dir string) bool { return dir == "" || dir == w.Workdir }
