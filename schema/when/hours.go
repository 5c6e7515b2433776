package when

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	week         = 7 * day
	hoursExample = `as in "Mon-Fri 09:00-18:00; Sat 22:00-02:00"`
)

// Hours is a parsed operating_hours value. It is immutable.
type Hours struct {
	zone *time.Location
	// open is sorted, and no two of its spans touch.
	open []span
}

// span is a part of the week, counted from Monday 00:00.
type span struct{ from, to time.Duration }

// ParseHours reads an optional zone and windows parted by ";", each with
// optional days: "TZ=Europe/Berlin Mon-Fri 09:00-18:00; Sat 22:00-02:00".
func ParseHours(text string) (*Hours, error) {
	zone, words, err := cutZone(strings.Fields(text))
	if err != nil {
		return nil, err
	}
	var spans []span
	for window := range strings.SplitSeq(strings.Join(words, " "), ";") {
		window = strings.TrimSpace(window)
		if window == "" {
			continue
		}
		more, err := parseWindow(strings.ReplaceAll(window, " ", ""))
		if err != nil {
			return nil, fmt.Errorf("window %q: %w", window, err)
		}
		spans = append(spans, more...)
	}
	if len(spans) == 0 {
		return nil, errors.New("it has no window; give one, " + hoursExample)
	}
	slices.SortFunc(spans, func(a, b span) int { return int((a.from - b.from) / time.Minute) })
	h := &Hours{zone: zone, open: []span{spans[0]}}
	for _, s := range spans[1:] {
		if last := &h.open[len(h.open)-1]; s.from <= last.to {
			last.to = max(last.to, s.to)
		} else {
			h.open = append(h.open, s)
		}
	}
	return h, nil
}

func parseWindow(text string) ([]span, error) {
	digit := strings.IndexAny(text, "0123456789")
	if digit < 0 {
		return nil, errors.New("it has no times; write them " + hoursExample)
	}
	days, err := parseDays(text[:digit])
	if err != nil {
		return nil, err
	}
	fromText, toText, _ := strings.Cut(text[digit:], "-")
	from, fromOK := parseClock(fromText)
	to, toOK := parseClock(toText)
	switch {
	case !fromOK || !toOK || from == day:
		return nil, errors.New("times are HH:MM-HH:MM, with 24:00 only as an end, " + hoursExample)
	case from == to:
		return nil, errors.New("it starts and ends at the same time; a whole day is 00:00-24:00")
	case to < from:
		to += day
	}
	var spans []span
	for _, d := range days {
		midnight := time.Duration(d) * day
		spans = append(spans, span{midnight + from, min(midnight+to, week)})
		if midnight+to > week {
			spans = append(spans, span{0, midnight + to - week})
		}
	}
	return spans, nil
}

func parseClock(text string) (time.Duration, bool) {
	if text == "24:00" {
		return day, true
	}
	t, err := time.Parse("15:04", text)
	return sinceMidnight(t), err == nil
}

func sinceMidnight(t time.Time) time.Duration {
	return t.Sub(time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC))
}

func fromMonday(d time.Weekday) int { return (int(d) + 6) % 7 }

func parseDays(text string) ([]int, error) {
	if text == "" {
		text = "Mon-Sun"
	}
	var days []int
	for item := range strings.SplitSeq(text, ",") {
		from, to, ranged := strings.Cut(item, "-")
		if !ranged {
			to = from
		}
		first, firstOK := weekday(from)
		last, lastOK := weekday(to)
		if !firstOK || !lastOK {
			return nil, fmt.Errorf("%q is not a day or a range of days; write them %s", item, hoursExample)
		}
		for d := first; d != last; d = (d + 1) % 7 {
			days = append(days, fromMonday(d))
		}
		days = append(days, fromMonday(last))
	}
	slices.Sort(days)
	return slices.Compact(days), nil
}

// Open reports whether now lies within the hours, and when the answer next
// flips: the zero time if it never does.
func (h *Hours) Open(now time.Time) (open bool, until time.Time) {
	if h.open[0] == (span{0, week}) {
		return true, time.Time{}
	}
	zone := h.zone
	if zone == nil {
		zone = now.Location()
	}
	open, until = h.at(now.In(zone))
	for {
		state, next := h.at(until.In(zone))
		if state != open {
			return open, until.In(zone)
		}
		until = next
	}
}

// at returns the state at t and the next moment at which it could change.
func (h *Hours) at(t time.Time) (open bool, edge time.Time) {
	e := eraAt(t)
	if e.jump < 0 && t.Before(e.transitionEnd()) {
		// A repeated hour keeps the state that it began in, so nothing opens twice.
		open, _ = h.at(e.start.Add(-time.Second))
		return open, e.transitionEnd()
	}
	wall := e.wall(t)
	at := time.Duration(fromMonday(wall.Weekday()))*day + sinceMidnight(wall)
	next := h.open[0].from + week
	if i := slices.IndexFunc(h.open, func(s span) bool { return at < s.to }); i >= 0 {
		open, next = at >= h.open[i].from, h.open[i].from
		if open {
			next = h.open[i].to
		}
	}
	edge = e.instant(wall.Add(next - at))
	if !e.reaches(edge) {
		edge = e.end
	}
	return open, edge
}

// String returns the canonical form: equal meaning, equal string.
func (h *Hours) String() string {
	var order []span
	days := map[span]uint64{}
	for _, s := range h.daily() {
		midnight := s.from.Truncate(day)
		clock := span{s.from - midnight, s.to - midnight}
		if days[clock] == 0 {
			order = append(order, clock)
		}
		days[clock] |= 1 << (midnight / day)
	}
	windows := make([]string, len(order))
	for i, clock := range order {
		to := clock.to
		if to > day {
			to -= day
		}
		windows[i] = formatDays(days[clock]) + formatClock(clock.from) + "-" + formatClock(to)
	}
	text := strings.Join(windows, "; ")
	if h.zone != nil {
		text = "TZ=" + h.zone.String() + " " + text
	}
	return text
}

// daily returns the open spans as windows that can be written: a span of a day
// or more is cut at each midnight.
func (h *Hours) daily() []span {
	spans := slices.Clone(h.open)
	if last := len(spans) - 1; last > 0 && spans[0].from == 0 && spans[last].to == week {
		spans[last].to += spans[0].to
		spans = spans[1:]
	}
	var windows []span
	for _, s := range spans {
		for long := s.to-s.from >= day; s.from < s.to; {
			to := s.to
			if long {
				to = min(to, s.from.Truncate(day)+day)
			}
			windows = append(windows, span{s.from % week, s.from%week + to - s.from})
			s.from = to
		}
	}
	return windows
}

func formatDays(set uint64) string {
	if cronFields[4].full(set) {
		return ""
	}
	return formatRuns(set, func(d int) string { return time.Weekday((d + 1) % 7).String()[:3] }) + " "
}

func formatClock(d time.Duration) string {
	return fmt.Sprintf("%02d:%02d", int(d/time.Hour), int(d%time.Hour/time.Minute))
}
