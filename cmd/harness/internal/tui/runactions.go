package tui

import (
	"strings"

	tea "charm.land/bubbletea/v2"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/status"
)

// runAction is a key that acts on the selected run alone. While a job's runs or one of them
// are open, it takes the place of any action that has the same key.
type runAction struct {
	key, name, help string
	// useful says whether the footer offers the key. If it is pressed anyway, the daemon decides.
	useful func(r *status.Record) bool
	run    func(m *model, r *status.Record)
}

func awaitsApproval(r *status.Record) bool { return r.Phase == status.PhaseAwaitingApproval }

func runActions() []runAction {
	return []runAction{
		{"o", "approve", "approve it", awaitsApproval,
			func(m *model, r *status.Record) { m.orderRun(r, api.Approve, "approve", "approved") }},
		{"x", "cancel", "cancel, reject or dismiss it",
			func(r *status.Record) bool { return !r.Finished() || r.IsOpen() }, (*model).cancelRun},
		{"m", "reply", "reply to the agent", func(r *status.Record) bool { return r.Finished() && r.Session != "" }, (*model).reply},
		{"r", "retry", "retry it, with the same event", (*status.Record).Finished, (*model).retry},
	}
}

// runLabel names a run for a question: "review #12 (acme/shop#7)".
func (m *model) runLabel(r *status.Record) string {
	label := r.Harness + " " + runName(r.RunID)
	if subject := subjectIn(m.digests.of(r).subject, m.width/3); subject != "" {
		label += " (" + subject + ")"
	}
	return label
}

// cancellation returns the order that does away with a run, and the words for it before and after.
func cancellation(r *status.Record) (verb api.Verb, ask, done string) {
	switch {
	case awaitsApproval(r):
		return api.Reject, "reject", "rejected"
	case r.Finished():
		return api.Dismiss, "dismiss", "dismissed"
	}
	return api.Stop, "cancel", "cancelled"
}

func (m *model) cancelRun(r *status.Record) {
	verb, ask, done := cancellation(r)
	m.orderRun(r, verb, ask, done)
}

// orderRun asks first. The order goes to the run that the question names, whatever is selected by then.
func (m *model) orderRun(r *status.Record, verb api.Verb, ask, done string) {
	client, run, label := m.client, r.Ref(), m.runLabel(r)
	m.question = &question{ask + " " + label + "?", func() tea.Cmd {
		return m.do(ask+" "+label+"…", done+" "+label, func() error {
			_, err := client.OrderRun(m.ctx, run, verb, api.Order{})
			return err
		})
	}}
}

func (m *model) retry(r *status.Record) {
	client, run := m.client, r.Ref()
	send := func() tea.Msg {
		again, err := client.Retry(m.ctx, run.Harness, api.Retry{RunID: run.ID})
		if err != nil || len(again) == 0 {
			return outcome("", err)
		}
		return admitted("retried "+runName(run.ID), &again[0])
	}
	m.question = &question{"retry " + m.runLabel(r) + "?", func() tea.Cmd { return send }}
}

// replyRefused brings back the text of a reply that the daemon did not take.
type replyRefused struct {
	draft draft
	err   error
}

// draft is a reply that was typed and not sent.
type draft struct {
	run  status.RunRef
	text string
}

// reply opens the input even for a run that can take no reply, or the words typed next would act as keys.
func (m *model) reply(r *status.Record) {
	run := r.Ref()
	if m.draft.run != run {
		m.draft = draft{run: run}
	}
	client := m.client
	m.input = newInput(text.Warn.Of("reply to "+runName(run.ID)+": ").String(), m.draft.text, "send", "cancel")
	m.input.done = func(typed string) tea.Cmd {
		m.draft = draft{}
		if strings.TrimSpace(typed) == "" {
			return nil
		}
		return func() tea.Msg {
			next, err := client.Reply(m.ctx, run, typed)
			if err != nil {
				return replyRefused{draft{run, typed}, err}
			}
			return admitted("replied to "+runName(run.ID), &next)
		}
	}
}

// admitted says what became of a run that the person asked for.
func admitted(what string, r *status.Record) notice {
	if r.Outcome == status.RunSkipped {
		return notice(text.Warn.Of(r.Harness + " was skipped: " + text.RunNote(r)))
	}
	return notice(text.Good.Of(what + " as run " + runName(r.RunID)))
}
