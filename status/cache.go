package status

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"
)

// Cache holds the published status of every harness, so that a query never
// waits for the controller, and announces each change on its feed.
type Cache struct {
	Feed

	mu     sync.RWMutex
	byName map[string]*Harness
}

// Put publishes h, which must not be modified afterwards.
func (c *Cache) Put(h *Harness) {
	c.mu.Lock()
	if c.byName == nil {
		c.byName = map[string]*Harness{}
	}
	old := c.byName[h.Name]
	c.byName[h.Name] = h
	c.mu.Unlock()
	if c.hasSubscribers() && !reflect.DeepEqual(old, h) {
		c.Announce(Change{At: time.Now(), Kind: HarnessChanged, Harness: h.Name, Status: h})
	}
}

// Remove withdraws a harness.
func (c *Cache) Remove(name string) {
	c.mu.Lock()
	_, listed := c.byName[name]
	delete(c.byName, name)
	c.mu.Unlock()
	if listed {
		c.Announce(Change{At: time.Now(), Kind: HarnessRemoved, Harness: name})
	}
}

// Get returns a harness's status, or nil.
func (c *Cache) Get(name string) *Harness {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byName[name]
}

// List returns every status, sorted by name. It is never nil.
func (c *Cache) List() []*Harness {
	c.mu.RLock()
	list := slices.AppendSeq(make([]*Harness, 0, len(c.byName)), maps.Values(c.byName))
	c.mu.RUnlock()
	slices.SortFunc(list, func(a, b *Harness) int { return cmp.Compare(a.Name, b.Name) })
	return list
}
