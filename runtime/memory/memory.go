// Package memory keeps a long-lived process small.
package memory

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// A process is at rest when it allocates under restBytes in restFor.
	restFor   = 300 * time.Millisecond
	restBytes = 256 << 10
	// worthTrimming is how much must have been allocated since memory was last given back.
	worthTrimming = 1 << 20
)

// TrimAtRest gives memory back after each burst of work, where Go would take
// minutes. It is woken by the collector, so an idle daemon pays nothing for it.
// It never returns.
func TrimAtRest() {
	var trimmed uint64
	for {
		now := allocated()
		for before := trimmed; now-before > restBytes; now = allocated() {
			before = now
			time.Sleep(restFor)
		}
		if trimmed == 0 || now-trimmed > worthTrimming {
			trimmed = now
			runtime.GC() // pools let go only at the second collection
			debug.FreeOSMemory()
		}
		collected := make(chan struct{})
		runtime.AddCleanup(new([32]byte), func(c chan struct{}) { close(c) }, collected)
		<-collected
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
