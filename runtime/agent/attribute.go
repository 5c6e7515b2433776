package agent

import (
	"cmp"
	"slices"
	"time"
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
				w.lead.Claims.Ambiguous = true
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
	var began, resumed, wrappers, awaiting []*watch
	var pending, resumable bool
	for _, w := range peers {
		seen := w.sessions[s.name]
		switch {
		case w.ids[s.id], w.wasToldToResume(s), seen != nil && seen.ownership == own, slices.Contains(w.Claims.Own, s.name),
			s.parent != "" && w.ownershipOf(s.parent) == own:
			return []*watch{w}, true
		case s.parent != "":
			pending = pending || w.ownershipOf(s.parent) == undecided
		case seen != nil && seen.ownership == foreign:
		case slices.Contains(w.Claims.Resumed, s.id):
			resumable = true
		case !w.worksIn(s.dir) && !w.worksAbove(s.dir):
		case !s.created.Before(w.Started) && !s.created.After(w.Claims.Until):
		case !w.left.IsZero() && (s.created.After(w.left) || s.created.Before(w.Started) && s.modified.After(w.left)):
		case w.Single && slices.Contains(o.justEnded, s.name):
		case !w.worksIn(s.dir), len(w.ids) > 0, w.Single && (len(w.topSessions()) > 0 || s.created.Before(w.Started)):
			// It is not that of the process itself, but may be that of a program around it.
			if w.Wraps {
				wrappers = append(wrappers, w)
			}
		case w.awaitsID():
			awaiting = append(awaiting, w)
		case !s.created.Before(w.Started):
			began = append(began, w)
		case s.modified.After(w.Started):
			if w == w.lead || !w.hasOutsider(w.Workdir) {
				resumed = append(resumed, w)
			}
		default:
			resumable = true
		}
	}
	if len(began) == 0 {
		began = resumed
	}
	// A stream stays empty while pre_run runs, and what that spends must count meanwhile.
	if len(awaiting) == 1 && awaiting[0].Wraps && len(began)+len(wrappers) == 0 {
		wrappers, awaiting = awaiting, nil
	}
	// Wait for a stream that may still name the session, unless a candidate has ended and needs its totals now.
	if (pending || len(awaiting) > 0) && !slices.ContainsFunc(slices.Concat(began, wrappers), func(w *watch) bool { return w.final }) {
		return nil, false
	}
	var tooEarly bool
	if len(began) == 0 {
		began, tooEarly = wrappersOf(s, wrappers)
	}
	return oneForEachProcess(began), len(began) > 0 || !resumable && !tooEarly
}

// wrappersOf returns those of the candidates whose programs can have run the CLI that wrote s. Where someone
// else's CLI works too, that takes having seen more than the one launch that each run has anyway.
func wrappersOf(s *session, candidates []*watch) (owners []*watch, tooEarly bool) {
	for _, w := range candidates {
		if !s.modified.After(w.Started) && s.created.Before(w.Started) {
			tooEarly = true
			continue
		}
		mine := cmp.Or(w.sessions[s.name], s)
		mine.contested = mine.contested || w.hasOutsider(cmp.Or(s.dir, w.Workdir))
		switch {
		case !mine.contested, w.worksIn(s.dir) && len(w.launches) > 1 && !s.created.Before(w.Started):
			owners = append(owners, w)
		case !w.final:
			tooEarly = true
		}
	}
	return owners, tooEarly
}

// oneForEachProcess keeps a process that is watched in two places from being its own rival.
func oneForEachProcess(watches []*watch) (kept []*watch) {
	for _, w := range watches {
		if !slices.ContainsFunc(kept, func(other *watch) bool { return other.lead == w.lead }) {
			kept = append(kept, w)
		}
	}
	return kept
}

// wasToldToResume reports whether the process's CLI was given the id of s, wherever that began, and has added to it.
func (w *watch) wasToldToResume(s *session) bool {
	return slices.Contains(w.Claims.Resumed, s.id) && s.modified.After(w.Started)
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

// claims has no Until before the process has had to share its directory.
func (w *watch) claims() Claims {
	c := Claims{Until: w.Claims.Until, Ambiguous: w.Claims.Ambiguous, Resumed: w.Claims.Resumed, Gap: w.Claims.Gap}
	for _, v := range w.visits {
		c.Visits = append(c.Visits, Visit{Root: v.Root, Dir: v.Workdir, Since: v.Started, Until: v.left})
	}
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
		c.Until = time.Time{}
		c.Own = nil
		return c
	}
	c.Own = slices.Compact(slices.Sorted(slices.Values(append(c.Own, w.Claims.Own...))))
	return c
}

func (w *watch) worksIn(dir string) bool { return dir == "" || dir == w.Workdir }

func (w *watch) worksAbove(dir string) bool {
	_, below := within(w.Workdir, dir)
	return w.Nested && below
}
