package store

import (
	"crypto/sha256"
	"slices"
	"strings"
	"time"
)

// deliveryMemory is how long the id of an accepted delivery marks a duplicate.
const deliveryMemory = 24 * time.Hour

// DeliveryKey names a delivery by its source and the id that its sender gave it. It is a hash, because
// a sender chooses the id. A delivery with no id has no key.
func DeliveryKey(source, id string) []byte {
	if id == "" {
		return nil
	}
	sum := sha256.Sum256([]byte(source + "\x00" + id))
	return sum[:16]
}

// Delivered reports whether a delivery was accepted in the last day, and if so which jobs missed it.
func (t *Tx) Delivered(key []byte, now time.Time) (accepted bool, missed []string) {
	found := txQuery(t, scanValue[string], "SELECT missed FROM deliveries WHERE id = ? AND at > ?", key, now.Add(-deliveryMemory).Unix())
	if len(found) == 0 {
		return false, nil
	}
	return true, strings.Fields(found[0])
}

// PutDelivery remembers an accepted delivery, and the jobs that missed it.
func (t *Tx) PutDelivery(key []byte, now time.Time, missed []string) {
	t.exec("INSERT OR REPLACE INTO deliveries VALUES (?, ?, ?)", key, now.Unix(), strings.Join(missed, " "))
}

// SetMissed says whether one job has missed a delivery. It does nothing for one that is not remembered.
func (t *Tx) SetMissed(key []byte, now time.Time, job string, hasMissed bool) {
	accepted, missed := t.Delivered(key, now)
	if !accepted || slices.Contains(missed, job) == hasMissed {
		return
	}
	if hasMissed {
		missed = append(missed, job)
	} else {
		missed = slices.DeleteFunc(missed, func(name string) bool { return name == job })
	}
	t.PutDelivery(key, now, missed)
}

// ForgetOldDeliveries drops the ids that no longer mark a duplicate.
func (t *Tx) ForgetOldDeliveries(now time.Time) {
	t.exec("DELETE FROM deliveries WHERE at <= ?", now.Add(-deliveryMemory).Unix())
}
