package reconcile

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"harness/reconcile/plan"
	"harness/schema/event"
	"harness/spec"
	"harness/status"
	"harness/status/store"
)

// errConfigChanged makes Deliver try again, with the config that came into force meanwhile.
var errConfigChanged = errors.New("the config has changed")

// Deliver fires every job that an event is bound to and passes the filters of, in one
// transaction, and returns once that is on disk. A deliveryID that was accepted before
// fires only the jobs that missed it.
func (c *Controller) Deliver(_ context.Context, e *event.Envelope, deliveryID string) (status.Delivery, error) {
	key := store.DeliveryKey(e.Source, deliveryID)
	for {
		answer, err := c.deliverTo(c.Snapshot().Bound(e.Source), e, key)
		if !errors.Is(err, errConfigChanged) {
			return answer, err
		}
	}
}

func (c *Controller) deliverTo(bound []*spec.Harness, e *event.Envelope, key []byte) (answer status.Delivery, err error) {
	answer = status.Delivery{Decision: status.Ignored, Firings: []status.Firing{}}
	var firings []*firing
	defer func() { c.placeOrDiscard(firings...) }()
	for _, def := range bound {
		if e.Fires(def.Match, def.Exclude) {
			f, err := c.stage(def, status.Trigger(e.Kind), e)
			if err != nil {
				return answer, err
			}
			f.record.DeliveryKey = key
			firings = append(firings, f)
		}
	}
	if len(firings) == 0 {
		return answer, nil
	}
	err = c.call(func(t *turn) error {
		if !slices.Equal(bound, c.config.Bound(e.Source)) {
			return errConfigChanged
		}
		return c.admitDelivery(t, firings, key, &answer)
	})
	return answer, err
}

// admitDelivery admits the firings of a delivery, and remembers which jobs had no room for it.
func (c *Controller) admitDelivery(t *turn, firings []*firing, key []byte, answer *status.Delivery) error {
	var seen bool
	var missed []string
	if key != nil {
		seen, missed = t.durableTx().Delivered(key, c.clock.wall)
	}
	full := 0
	for _, f := range firings {
		if seen && !slices.Contains(missed, f.job) {
			continue
		}
		r := c.admit(t, f)
		answer.Firings = append(answer.Firings, status.Firing{Harness: r.Harness, RunID: r.RunID, Decision: r.Word()})
		missed = slices.DeleteFunc(missed, func(job string) bool { return job == f.job })
		if r.Reason == status.ReasonQueueFull {
			missed = append(missed, f.job)
			full++
		}
	}
	if len(answer.Firings) == 0 {
		answer.Decision = status.Duplicate
		return nil
	}
	answer.Decision = status.Fired
	if full == len(answer.Firings) {
		return status.ErrQueuesFull
	}
	if key != nil {
		t.durableTx().PutDelivery(key, c.clock.wall, missed)
	}
	return nil
}

// firing is a request to run a job, before it has a run id.
type firing struct {
	job    string
	record status.Record
	// queued is set once a queued record of it is committed.
	queued *status.Record
}

// newFiring describes a firing by an event, which may be nil.
func (c *Controller) newFiring(def *spec.Harness, trigger status.Trigger, e *event.Envelope) *firing {
	f := &firing{job: def.Name, record: status.Record{Trigger: trigger}}
	if e != nil {
		f.record.Source = e.Source
		f.record.EventID = e.EventID
		f.record.Group = c.group(def, e)
		f.record.SubjectKey = status.SubjectKey(c.hashKey, e.Typed.Subject())
	}
	return f
}

// group hashes an event's group_by values, with a key so that they cannot be
// guessed back. An event that lacks one is in a group of its own.
func (c *Controller) group(def *spec.Harness, e *event.Envelope) string {
	if len(def.GroupBy) == 0 {
		return ""
	}
	mac := hmac.New(sha256.New, c.hashKey)
	for _, field := range def.GroupBy {
		value, ok := e.Field(field)
		if !ok {
			value = e.EventID
		}
		_, _ = fmt.Fprintf(mac, "%t%q", ok, value)
	}
	return hex.EncodeToString(mac.Sum(nil)[:12])
}

// admit queues or skips a firing of a job that is declared, and returns its record.
func (c *Controller) admit(t *turn, f *firing) (r *status.Record) {
	h := c.harnesses[f.job]
	c.step(t, h, func(d plan.Desired, o plan.Observed, w plan.World) (result plan.Result) {
		result, r = plan.Admit(d, o, w, f.record)
		return result
	})
	f.noteQueued(t.changeOf(h), r)
	return r
}

// noteQueued has the firing's event placed, if its record is in the queue once the change is committed.
func (f *firing) noteQueued(ch *change, r *status.Record) {
	if !r.Finished() {
		ch.afterCommit(func() { f.queued = r })
	}
}

// CatchUp fires the jobs that want to look for what a channel sent while it was not heard.
func (c *Controller) CatchUp(source string) {
	err := c.call(func(t *turn) error {
		for _, def := range c.config.Bound(source) {
			if def.CatchUp {
				c.admit(t, &firing{job: def.Name, record: status.Record{Trigger: status.ByCatchUp, Source: source}})
			}
		}
		return nil
	})
	if err != nil {
		c.log.Error(err, "cannot catch up", "source", source)
	}
}

// Cursor returns what SaveCursor last stored for a source.
func (c *Controller) Cursor(source string) string {
	cursor, err := c.opts.Store.Setting("cursor " + source)
	if err != nil {
		c.log.Error(err, "cannot read where a source left off", "source", source)
	}
	return cursor
}

// SaveCursor stores where a source has got to. A failure shows as the storage error.
func (c *Controller) SaveCursor(source, cursor string) {
	_ = c.call(func(t *turn) error {
		t.durableTx().PutSetting("cursor "+source, cursor)
		return nil
	})
}

// Trigger fires a job by hand, with the event in eventFile unless that is empty.
// Unless keepUntil is nil, the run is not pruned until that channel is closed.
func (c *Controller) Trigger(name string, eventFile []byte, keepUntil <-chan struct{}) (record status.Record, err error) {
	s := c.Snapshot()
	def, err := jobNamed(s, name)
	if err != nil {
		return record, err
	}
	f := c.newFiring(def, status.ByManual, nil)
	if len(eventFile) > 0 {
		e, err := s.Replay(def, eventFile)
		if err != nil {
			return record, Refuse(ErrInvalid, "%v", err)
		}
		if f, err = c.stage(def, status.ByManual, e); err != nil {
			return record, err
		}
		defer c.placeOrDiscard(f)
	}
	err = c.call(func(t *turn) error {
		if _, err := jobNamed(c.config.Snapshot, name); err != nil {
			return err
		}
		record = *c.admit(t, f)
		if keepUntil != nil {
			c.watch(record.Ref(), keepUntil)
		}
		return nil
	})
	return record, err
}

// fireFollowers fires the jobs that follow a run, in the transaction that records its outcome.
func (c *Controller) fireFollowers(t *turn, earlier *status.Record) {
	for _, def := range c.config.Bound("run." + earlier.Harness) {
		e := event.NewRun(endOf(earlier), c.clock.wall)
		if !e.Fires(def.Match, def.Exclude) {
			continue
		}
		record := c.newFiring(def, status.ByRun, e).record
		record.Follows = e.Run
		inheritSubject(&record, earlier)
		c.step(t, c.harnesses[def.Name], func(d plan.Desired, o plan.Observed, w plan.World) plan.Result {
			result, _ := plan.Follow(d, o, w, earlier, record, c.maxIterations)
			return result
		})
	}
}

// inheritSubject gives a run the subject of the earlier one that it follows or replies to.
func inheritSubject(r, earlier *status.Record) {
	if earlier.EventID != "" {
		r.SubjectKey = earlier.SubjectKey
	}
}

// endOf describes a run that has ended, for the event of one that follows it.
func endOf(r *status.Record) event.Run {
	return event.Run{
		Harness: r.Harness, RunID: r.RunID, Outcome: string(r.Outcome),
		ExitCode: r.ExitCode, Iteration: max(r.Iteration, 1), Verdict: string(r.Verdict),
	}
}

func (c *Controller) maxIterations(name string) int {
	if def := c.config.Harnesses[name]; def != nil {
		return def.MaxIterations
	}
	return 0
}
