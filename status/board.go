package status

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"
)

// Board holds the published status of every harness, so that a query never
// waits for the controller, and announces each change on its feed.
type Board struct {
	Feed

	mu      sync.RWMutex
	entries map[string]*entry
}

type entry struct {
	*Harness

	// encoded is kept, because most of a fleet does not change from one list to the next.
	encoded func() ([]byte, error)
}

// Put publishes h, which must not be modified afterwards.
func (b *Board) Put(h *Harness) {
	b.mu.Lock()
	if b.entries == nil {
		b.entries = map[string]*entry{}
	}
	old := b.entries[h.Name]
	b.entries[h.Name] = &entry{Harness: h, encoded: sync.OnceValues(func() ([]byte, error) { return json.Marshal(h) })}
	b.mu.Unlock()
	if b.heard() && (old == nil || !reflect.DeepEqual(old.Harness, h)) {
		b.Announce(Change{At: time.Now(), Kind: HarnessChanged, Harness: h.Name, Status: h})
	}
}

// Remove withdraws a harness.
func (b *Board) Remove(name string) {
	b.mu.Lock()
	_, listed := b.entries[name]
	delete(b.entries, name)
	b.mu.Unlock()
	if listed {
		b.Announce(Change{At: time.Now(), Kind: HarnessRemoved, Harness: name})
	}
}

// Get returns a harness's status, or nil.
func (b *Board) Get(name string) *Harness {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if e := b.entries[name]; e != nil {
		return e.Harness
	}
	return nil
}

func (b *Board) sorted() []*entry {
	b.mu.RLock()
	entries := slices.AppendSeq(make([]*entry, 0, len(b.entries)), maps.Values(b.entries))
	b.mu.RUnlock()
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.Name, b.Name) })
	return entries
}

// List returns every status, by name.
func (b *Board) List() []*Harness {
	entries := b.sorted()
	list := make([]*Harness, len(entries))
	for i, e := range entries {
		list[i] = e.Harness
	}
	return list
}

// ListJSON returns List as JSON.
func (b *Board) ListJSON() ([]byte, error) {
	entries := b.sorted()
	items := make([][]byte, len(entries))
	for i, e := range entries {
		var err error
		if items[i], err = e.encoded(); err != nil {
			return nil, err
		}
	}
	return slices.Concat([]byte("["), bytes.Join(items, []byte(",")), []byte("]")), nil
}
