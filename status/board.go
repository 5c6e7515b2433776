package status

import (
	"cmp"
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

	mu        sync.RWMutex
	harnesses map[string]*Harness
}

// Put publishes h, which must not be modified afterwards.
func (b *Board) Put(h *Harness) {
	b.mu.Lock()
	if b.harnesses == nil {
		b.harnesses = map[string]*Harness{}
	}
	old := b.harnesses[h.Name]
	b.harnesses[h.Name] = h
	b.mu.Unlock()
	if b.heard() && !reflect.DeepEqual(old, h) {
		b.Announce(Change{At: time.Now(), Kind: HarnessChanged, Harness: h.Name, Status: h})
	}
}

// Remove withdraws a harness.
func (b *Board) Remove(name string) {
	b.mu.Lock()
	_, listed := b.harnesses[name]
	delete(b.harnesses, name)
	b.mu.Unlock()
	if listed {
		b.Announce(Change{At: time.Now(), Kind: HarnessRemoved, Harness: name})
	}
}

// Get returns a harness's status, or nil.
func (b *Board) Get(name string) *Harness {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.harnesses[name]
}

// List returns every status, by name.
func (b *Board) List() []*Harness {
	b.mu.RLock()
	list := slices.AppendSeq(make([]*Harness, 0, len(b.harnesses)), maps.Values(b.harnesses))
	b.mu.RUnlock()
	slices.SortFunc(list, func(a, b *Harness) int { return cmp.Compare(a.Name, b.Name) })
	return list
}
