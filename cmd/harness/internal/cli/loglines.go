package cli

import (
	"bufio"
	"errors"
	"fmt"
	"strings"
	"time"

	"harness/cmd/harness/internal/text"
	"harness/schema/when"
)

// logTimeLayout has a fixed width in any one time zone, and --since reads it back.
const logTimeLayout = "2006-01-02T15:04:05.000Z07:00"

// logLine is one line of a log as it is shown.
type logLine struct {
	// Harness is set when several are shown, and RunID then for a line of a run's stream.
	Harness string    `json:"harness,omitempty"`
	RunID   int64     `json:"run_id,omitempty"`
	Time    time.Time `json:"time,omitzero"`
	Line    string    `json:"line"`
}

// linePrinter prints whole lines, as text or as JSON, with their times and names if those are wanted.
type linePrinter struct {
	logOptions
	json bool
	out  *text.Printer
	buf  *bufio.Writer
	// nameWidth is that of the longest name.
	nameWidth int
	// collected holds the lines of a JSON document.
	collected []logLine
}

func (a *app) newLinePrinter(o logOptions) *linePrinter {
	buf := bufio.NewWriter(a.out)
	return &linePrinter{logOptions: o, json: a.json, out: &text.Printer{W: buf, Color: a.out.Color}, buf: buf, collected: []logLine{}}
}

func (p *linePrinter) print(line logLine) error {
	if !p.timestamps {
		line.Time = time.Time{}
	}
	switch {
	case p.json && p.follow:
		return p.out.JSONLine(line)
	case p.json:
		p.collected = append(p.collected, line)
		return nil
	}
	if p.timestamps {
		p.out.Printf("%v ", text.Dim.Of(logTime(line.Time)))
	}
	if name := line.Harness; name != "" {
		if line.RunID > 0 {
			name = fmt.Sprintf("%s#%d", name, line.RunID)
		}
		p.nameWidth = max(p.nameWidth, len(name))
		p.out.Printf("%v ", text.Dim.Of(fmt.Sprintf("%-*s |", p.nameWidth, name)))
	}
	_, err := fmt.Fprintln(p.out, line.Line) // its form has made it safe, and kept its tabs
	return err
}

func logTime(at time.Time) string {
	if at.IsZero() {
		return fmt.Sprintf("%-*s", len(time.Now().Format(logTimeLayout)), "-")
	}
	return at.Format(logTimeLayout)
}

// finish prints what is left. The name is empty if there were several.
func (p *linePrinter) finish(name string, run int64) error {
	if !p.json || p.follow {
		return p.buf.Flush()
	}
	doc := struct {
		Harness string    `json:"harness,omitempty"`
		RunID   int64     `json:"run_id,omitempty"`
		Lines   []string  `json:"lines,omitzero"`
		Entries []logLine `json:"entries,omitzero"`
	}{Harness: name, RunID: run}
	if p.timestamps || name == "" {
		doc.Entries = p.collected
	} else {
		doc.Lines = make([]string, len(p.collected))
		for i, line := range p.collected {
			doc.Lines[i] = line.Line
		}
	}
	return errors.Join(p.out.JSON(doc), p.buf.Flush())
}

// parseSince reads a duration before now, a date and time, or the latest time of day. Without a zone, it is now's.
func parseSince(value string, now time.Time) (time.Time, error) {
	if d, err := when.ParseDuration(value); err == nil {
		return now.Add(-d), nil
	}
	written := strings.Replace(strings.TrimSpace(value), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, written, now.Location()); err == nil {
			return at, nil
		}
	}
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if clock, err := time.Parse(layout, written); err == nil {
			at := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), now.Location())
			if at.After(now) {
				at = at.AddDate(0, 0, -1)
			}
			return at, nil
		}
	}
	return time.Time{}, usagef(`--since takes a duration or a time, not %q; write it like 10m, 2d, 14:30 or "2026-03-01 14:30"`, value)
}
