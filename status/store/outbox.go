package store

import (
	"encoding/json"
	"fmt"

	"harness/status"
)

const notifiersSetting = "notifiers"

// Outbox returns what has yet to be sent, oldest first, and how each notifier last fared.
func (r *Reader) Outbox() (items []status.OutboxItem, notifiers []status.Notifier, err error) {
	items, err = query(r, scanJSON[status.OutboxItem], "SELECT item FROM outbox ORDER BY id")
	if err != nil {
		return nil, nil, err
	}
	text, err := r.Setting(notifiersSetting)
	if err != nil || text == "" {
		return items, nil, err
	}
	if err := json.Unmarshal([]byte(text), &notifiers); err != nil {
		return nil, nil, fmt.Errorf("the status of the notifiers is %w: %w", status.ErrDamaged, err)
	}
	return items, notifiers, nil
}

// PutOutboxItem stores an item of the outbox, new or changed.
func (t *Tx) PutOutboxItem(item status.OutboxItem) {
	t.exec("INSERT OR REPLACE INTO outbox VALUES (?, ?)", item.ID, t.encode(item))
}

// DeleteOutboxItem deletes an item of the outbox.
func (t *Tx) DeleteOutboxItem(id int64) { t.exec("DELETE FROM outbox WHERE id = ?", id) }

// PutNotifiers stores how each notifier last fared.
func (t *Tx) PutNotifiers(notifiers []status.Notifier) {
	t.PutSetting(notifiersSetting, t.encode(notifiers))
}
