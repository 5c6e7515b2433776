package agent

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// message is something that an agent said to its user, or the error with which it ended a turn.
type message struct {
	at   time.Time
	text string
	// partOf is the id that the blocks of one message share, where each is a record of its own.
	partOf                     string
	failed, noWork, overBudget bool
}

// lastMessage is the latest message in a process's own conversation. Those of its sub-agents are left out.
type lastMessage struct {
	message
	found bool
}

// take keeps m if it is the latest. A message that only calls tools clears an earlier error, and keeps earlier words.
func (l *lastMessage) take(m message) {
	if m.at.Before(l.at) {
		return
	}
	switch {
	case m.text == "" && !m.failed && !l.failed:
		m.text = l.text
		m.partOf = l.partOf
		m.noWork = m.noWork && l.text == ""
	case m.partOf != "" && m.partOf == l.partOf && len(l.text) < maxLine:
		m.text = l.text + "\n\n" + m.text
	default:
		m.text = strings.Clone(m.text)
		m.partOf = strings.Clone(m.partOf)
	}
	l.message = m
	l.found = true
}

// hear takes a message from the transcript, unless an earlier run of the conversation left it.
func (w *watch) hear(m message, ok bool) {
	if ok && w.recorded.counts(m.at) {
		w.lead.lastRecorded.take(m)
	}
}

// ending tells how the process ended. A stream is believed before the transcript, which a setting can switch off.
func (w *watch) ending(t Totals) Ending {
	last := w.lastRecorded
	if w.lastStreamed.found {
		last = w.lastStreamed
	}
	denied := slices.Concat(slices.Collect(maps.Values(w.recorded.denied)), slices.Collect(maps.Values(w.streamed.denied)))
	slices.Sort(denied)
	return Ending{
		Answer:      strings.TrimSpace(last.text),
		Failed:      last.failed,
		OverBudget:  last.overBudget,
		NoWork:      last.noWork && t.Calls == 0,
		DeniedTools: slices.DeleteFunc(slices.Compact(denied), func(name string) bool { return name == "" }),
		Session:     w.latestSession(),
	}
}

// latestSession returns the id of the conversation that the process was last in, or "".
func (w *watch) latestSession() string {
	var latest session
	for _, s := range w.topSessions() {
		if !s.modified.Before(latest.modified) {
			latest = *s
		}
	}
	return latest.id
}

// joinTexts joins the strings of an array as paragraphs.
func joinTexts(texts gjson.Result) string {
	var all []string
	for _, text := range texts.Array() {
		all = append(all, text.Str)
	}
	return strings.Join(all, "\n\n")
}
