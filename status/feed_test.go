package status

import (
	"errors"
	"strconv"
	"testing"
)

func TestStalledReadersShareOneBacklogAndHoldUpNobody(t *testing.T) {
	var f Feed
	reader := f.Subscribe()
	var stalled []*Subscription
	for i := range 2 * maxBacklog {
		if i < maxBacklog && i%300 == 0 {
			stalled = append(stalled, f.Subscribe())
		}
		f.Announce(Change{Message: strconv.Itoa(i)})
		got, err := reader.Next(t.Context())
		if err != nil || len(got) != 1 || got[0].Message != strconv.Itoa(i) {
			t.Fatalf("change %d came as %+v, %v", i, got, err)
		}
		if len(f.backlog) > maxBacklog {
			t.Fatalf("the feed holds %d changes", len(f.backlog))
		}
	}
	for _, s := range stalled {
		if _, err := s.Next(t.Context()); !errors.Is(err, ErrBehind) {
			t.Fatalf("Next gives a stalled reader %v", err)
		}
	}
	if len(f.backlog) != 0 {
		t.Errorf("the feed holds %d changes that nobody is to read", len(f.backlog))
	}
}

func TestASlowReaderGetsEveryChangeInSmallBatches(t *testing.T) {
	var f Feed
	reader := f.Subscribe()
	for i := range maxBacklog {
		f.Announce(Change{Message: strconv.Itoa(i)})
	}
	for want := 0; want < maxBacklog; {
		batch, err := reader.Next(t.Context())
		if err != nil || len(batch) > maxBatch {
			t.Fatalf("Next gives %d changes, %v", len(batch), err)
		}
		for _, c := range batch {
			if c.Message != strconv.Itoa(want) {
				t.Fatalf("got change %s, want %d", c.Message, want)
			}
			want++
		}
	}
}
