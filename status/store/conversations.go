package store

import "harness/status"

// A conversation is kept apart from the records, so that pruning the last run of a group does not end it.

func conversationPrefix(harness string) string { return "conversation " + harness + " " }

// PutConversation remembers a run's session as the latest of its job and group.
func (t *Tx) PutConversation(r *status.Record) {
	t.PutSetting(conversationPrefix(r.Harness)+r.Group, r.Session)
}

// Conversation returns the latest session of a run's job and group, or "".
func (r *Reader) Conversation(run *status.Record) (string, error) {
	return r.Setting(conversationPrefix(run.Harness) + run.Group)
}

// DeleteConversations forgets the sessions of a job.
func (t *Tx) DeleteConversations(harness string) {
	t.exec("DELETE FROM settings WHERE instr(key, ?) = 1", conversationPrefix(harness))
}
