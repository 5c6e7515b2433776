package text

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"harness/spec/edit"
	"harness/status"
)

const day = 24 * time.Hour

// Duration gives d in its two largest units: "40ms", "1.5s", "3m20s", "2d4h".
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return strconv.FormatInt(max(d, 0).Milliseconds(), 10) + "ms"
	case d < 10*time.Second:
		return d.Truncate(100 * time.Millisecond).String()
	}
	return Age(d)
}

// Age is Duration in whole seconds, for spans that are still growing.
func Age(d time.Duration) string {
	two := func(big, small time.Duration, bigUnit, smallUnit string) string {
		s := strconv.Itoa(int(d/big)) + bigUnit
		if rest := d % big / small; rest > 0 {
			s += strconv.Itoa(int(rest)) + smallUnit
		}
		return s
	}
	switch {
	case d < time.Minute:
		return strconv.Itoa(int(max(d, 0)/time.Second)) + "s"
	case d < time.Hour:
		return two(time.Minute, time.Second, "m", "s")
	case d < day:
		return two(time.Hour, time.Minute, "h", "m")
	}
	return two(day, time.Hour, "d", "h")
}

// Relative gives "3m ago" or "in 2h5m", and "" for the zero time.
func Relative(t, now time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case t.After(now):
		return "in " + Age(t.Sub(now)+time.Second-1)
	}
	return Age(now.Sub(t)) + " ago"
}

// Clock gives t in now's zone, with the date unless it is today's, and "" for the zero time.
func Clock(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	t = t.In(now.Location())
	if t.Year() == now.Year() && t.YearDay() == now.YearDay() {
		return t.Format(time.TimeOnly)
	}
	return t.Format("2006-01-02 15:04")
}

// Count gives "1 run" or "3 runs", and knows "harnesses".
func Count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	default:
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Cost gives "$1.20", with more digits below a cent, and "" when it is not known.
func Cost(usd *float64) string {
	switch {
	case usd == nil:
		return ""
	case *usd > 0 && *usd < 0.01:
		return fmt.Sprintf("$%.4f", max(*usd, 0.0001))
	}
	return fmt.Sprintf("$%.2f", *usd)
}

// Tokens gives "950", "12.3k" or "4M".
func Tokens(n int64) string {
	return strings.ReplaceAll(humanize.SIWithDigits(float64(n), 1, ""), " ", "")
}

// Took is how long a run has run, or ran; "" for one that never started.
func Took(r *status.Record, now time.Time) string {
	switch {
	case r.StartedAt.IsZero():
		return ""
	case r.EndedAt.IsZero():
		return Age(now.Sub(r.StartedAt))
	}
	return Duration(r.EndedAt.Sub(r.StartedAt))
}

// Beside takes a harness's name out of a message that is shown beside that name.
func Beside(name, message string) string {
	return strings.Replace(message, `harness "`+name+`": `, "", 1)
}

// Note returns a harness's note, with the end of any wait. It is dimmed if the harness is stopped on purpose.
func Note(h *status.Harness) Span {
	note := Beside(h.Name, h.Note)
	if now := time.Now(); note != "" && h.WaitingUntil.After(now) {
		note += "; held until " + Clock(h.WaitingUntil, now)
	}
	if h.State == status.Stopped || h.State == status.OffHours || h.State == status.Completed {
		return Dim.Of(note)
	}
	return Warn.Of(note)
}

// RunNote says what a record's outcome does not: why, how it ended, and what to look into.
func RunNote(r *status.Record) string {
	var parts []string
	add := func(when bool, s string) {
		if when {
			parts = append(parts, s)
		}
	}
	why := string(r.Reason)
	if r.MissingPath != "" {
		why += ": " + r.MissingPath
	}
	add(why != "" && why != string(r.Outcome) && (r.RetryOf == 0 || r.Reason != status.ReasonRestarted), why)
	add(r.Error != "", Beside(r.Harness, r.Error))
	if r.Signal != "" {
		add(true, r.Signal)
	} else if r.ExitCode != nil {
		add(*r.ExitCode != 0, "exit "+strconv.Itoa(*r.ExitCode))
	}
	add(r.Coalesced > 1, Count(r.Coalesced, "firing"))
	add(r.RetryOf != 0, "retry of "+strings.TrimSpace(r.RetryFrom+" "+strconv.FormatInt(r.RetryOf, 10)))
	add(r.ReplyTo != 0, "reply to "+strconv.FormatInt(r.ReplyTo, 10))
	add(r.Retried, "retried")
	add(r.Dismissed, "dismissed")
	add(r.Iteration > 1, "round "+strconv.Itoa(r.Iteration))
	if r.Usage != nil {
		add(r.Usage.DeniedTools > 0, Count(r.Usage.DeniedTools, "tool call")+" denied")
	}
	return strings.Join(parts, ", ")
}

// Literal gives a value that JSON decoded as one line of TOML.
func Literal(value any) string {
	if value == nil {
		return "not set"
	}
	return edit.Format(integers(value))
}

// integers turns whole numbers, which JSON decodes as float64, back into integers.
func integers(value any) any {
	switch v := value.(type) {
	case float64:
		if v == float64(int64(v)) {
			return int64(v)
		}
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = integers(item)
		}
		return list
	case map[string]any:
		table := make(map[string]any, len(v))
		for key, item := range v {
			table[key] = integers(item)
		}
		return table
	}
	return value
}
