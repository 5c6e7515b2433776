// Package when turns schedules and operating hours into points in time.
// With no zone prefix, the zone is that of the time passed in.
package when

import (
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // a container or a fresh machine may have no zone files
)

const day = 24 * time.Hour

// zones lets ten thousand schedules share one copy of a zone's rules.
var zones sync.Map

// cutZone takes a leading TZ= or CRON_TZ= word off words.
func cutZone(words []string) (*time.Location, []string, error) {
	if len(words) == 0 {
		return nil, nil, nil
	}
	key, name, found := strings.Cut(words[0], "=")
	if !found || !strings.EqualFold(key, "TZ") && !strings.EqualFold(key, "CRON_TZ") {
		return nil, words, nil
	}
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), words[1:], nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, nil, fmt.Errorf("unknown time zone %q; use an IANA name with its capitals, such as %s=Europe/Berlin or %[2]s=UTC", name, key)
	}
	zones.Store(name, zone)
	return zone, words[1:], nil
}

// era is a stretch of time in which a zone's offset does not change.
type era struct {
	start, end time.Time // zero when unbounded
	offset     time.Duration
	// jump is how far the clock moved at start: forward over a gap, or back.
	jump time.Duration
}

func eraAt(t time.Time) era {
	var e era
	e.start, e.end = t.ZoneBounds()
	// For years that a zone's rules cover, and not its list of transitions, Go ends each period after 365 days.
	if !e.end.IsZero() && !e.end.After(t) {
		e.end = t.Truncate(day).Add(day)
	}
	e.offset = offsetAt(t)
	if !e.start.IsZero() {
		e.jump = e.offset - offsetAt(e.start.Add(-time.Second))
	}
	return e
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// wall returns what the clock reads at t, labelled UTC so that arithmetic on it
// meets no zone rules.
func (e era) wall(t time.Time) time.Time { return t.UTC().Add(e.offset) }

// instant is the inverse of wall.
func (e era) instant(wall time.Time) time.Time { return wall.Add(-e.offset) }

func (e era) reaches(t time.Time) bool { return e.end.IsZero() || t.Before(e.end) }

// transitionEnd is the end of the clock readings that the jump skipped or repeated.
func (e era) transitionEnd() time.Time { return e.start.Add(e.jump.Abs()) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// weekday reads a day's name, whole or cut to three letters or more, in any case.
func weekday(name string) (time.Weekday, bool) {
	for d := time.Sunday; d <= time.Saturday; d++ {
		if abbreviates(name, d.String()) {
			return d, true
		}
	}
	return 0, false
}

func abbreviates(short, full string) bool {
	return len(short) >= 3 && len(short) <= len(full) && strings.EqualFold(short, full[:len(short)])
}
