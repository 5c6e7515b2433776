package when

import (
	"math/bits"
	"time"

	"github.com/robfig/cron/v3"
)

// Schedule is a parsed schedule. It is immutable.
//
// A time of day that a DST change skips runs once, shifted by the gap, and one
// that it repeats runs the first time. A schedule that names every hour follows
// real time, as @every does.
type Schedule struct {
	text  string
	zone  *time.Location
	every time.Duration
	// spec is only ever given wall-clock readings labelled UTC: in a real zone
	// the library skips, doubles and misplaces windows around DST changes.
	spec *cron.SpecSchedule
}

// String returns the canonical form: equal meaning, equal string.
func (s *Schedule) String() string { return s.text }

// Every returns the interval of an @every schedule, and 0 for any other.
func (s *Schedule) Every() time.Duration { return s.every }

// Zone returns the zone of the prefix, or fallback if there is none.
func (s *Schedule) Zone(fallback *time.Location) *time.Location {
	if s.zone != nil {
		return s.zone
	}
	return fallback
}

// Next returns the first window strictly after the given time.
func (s *Schedule) Next(after time.Time) time.Time {
	if s.spec == nil {
		return after.Round(0).Add(s.every)
	}
	zone := s.Zone(after.Location())
	for e := eraAt(after.In(zone)); ; e = eraAt(e.end.In(zone)) {
		if t := s.nextIn(e, after); e.reaches(t) {
			return t.In(zone)
		}
		after = e.end.Add(-time.Second)
	}
}

// nextIn finds the next window as if the era never ended.
func (s *Schedule) nextIn(e era, after time.Time) time.Time {
	fixed := e.jump != 0 && !cronFields[1].full(s.spec.Hour)
	if fixed && e.jump < 0 {
		after = later(after, e.transitionEnd().Add(-time.Second))
	}
	next := e.instant(nextWall(s.spec, e.wall(after)))
	if fixed && e.jump > 0 && after.Before(e.transitionEnd()) {
		old := era{offset: e.offset - e.jump}
		if shifted := old.instant(nextWall(s.spec, old.wall(after))); shifted.Before(e.transitionEnd()) && shifted.Before(next) {
			return shifted
		}
	}
	return next
}

// nextWall returns the first match after a clock reading, or zero if there is never one. The library
// looks only five years ahead, and leap days that fall on one weekday can be forty apart.
func nextWall(spec *cron.SpecSchedule, wall time.Time) time.Time {
	for years := 0; years <= 40; years += 4 {
		if next := spec.Next(wall.AddDate(years, 0, 0)); !next.IsZero() {
			return next
		}
	}
	return time.Time{}
}

// Due counts the windows in (mark, now] and returns the last of them. @every
// keeps the phase of mark. The cost grows with days, not with windows.
func (s *Schedule) Due(mark, now time.Time) (count int, last time.Time) {
	// Without monotonic readings, time spent suspended counts.
	mark, now = mark.Round(0).In(now.Location()), now.Round(0)
	if s.spec == nil {
		passed := now.Sub(mark).Truncate(s.every)
		if passed <= 0 {
			return 0, time.Time{}
		}
		return int(passed / s.every), mark.Add(passed)
	}
	for t := s.Next(mark); !t.After(now); t = s.Next(last) {
		more, final := s.restOfDay(t, now)
		count, last = count+1+more, final
	}
	return count, last
}

// restOfDay counts the windows that follow window t on its day and returns the
// last one, or declines with 0 and t when now or a DST change is in the way.
func (s *Schedule) restOfDay(t, now time.Time) (int, time.Time) {
	hours, minutes := s.spec.Hour&^star, s.spec.Minute&^star
	hour, minute, _ := t.Clock()
	final := t.Add(time.Duration(bits.Len64(hours)-1-hour)*time.Hour + time.Duration(bits.Len64(minutes)-1-minute)*time.Minute)
	if e := eraAt(t); final.After(now) || !e.reaches(final) || t.Before(e.transitionEnd()) {
		return 0, t
	}
	return bits.OnesCount64(minutes>>(minute+1)) + bits.OnesCount64(hours>>(hour+1))*bits.OnesCount64(minutes), final
}
