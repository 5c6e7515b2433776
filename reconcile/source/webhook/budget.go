package webhook

import (
	"container/list"
	"sync"
)

// budget bounds the memory held by bodies that have not been verified yet. When
// it is full, room is made by cutting off the request that has been arriving for
// longest. Nobody ever queues behind a slow sender, so holding the budget keeps
// no one else out.
type budget struct {
	limit int

	mu      sync.Mutex
	freed   sync.Cond
	used    int
	leaving int       // the part of used that evicted requests are about to free
	readers list.List // of *lease, oldest first; only these can be evicted
}

// lease is one request's share of a budget.
type lease struct {
	budget    *budget
	interrupt func() // makes the request's read fail; called with the budget locked
	place     *list.Element
	held      int
	evicted   bool
}

func newBudget(limit int) *budget {
	b := &budget{limit: limit}
	b.freed.L = &b.mu
	return b
}

func (b *budget) open(interrupt func()) *lease {
	l := &lease{budget: b, interrupt: interrupt}
	b.mu.Lock()
	defer b.mu.Unlock()
	l.place = b.readers.PushBack(l)
	return l
}

// grow takes n more bytes, and reports false if the lease was evicted instead.
func (l *lease) grow(n int) bool {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	for !l.evicted && b.used+n > b.limit {
		if b.used-b.leaving+n <= b.limit {
			b.freed.Wait()
			continue
		}
		oldest, _ := b.readers.Remove(b.readers.Front()).(*lease)
		oldest.evicted = true
		b.leaving += oldest.held
		oldest.interrupt()
		b.freed.Broadcast()
	}
	if l.evicted {
		return false
	}
	l.held += n
	b.used += n
	return true
}

// endRead is called when reading the body has ended. From here the lease cannot be evicted,
// and its bytes count as about to be freed. It reports false if the lease was evicted first.
func (l *lease) endRead() bool {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if !l.evicted {
		b.readers.Remove(l.place)
		b.leaving += l.held
	}
	return !l.evicted
}

// release gives the lease's bytes back, after endRead.
func (l *lease) release() {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= l.held
	b.leaving -= l.held
	b.freed.Broadcast()
}
