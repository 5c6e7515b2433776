package reconcile

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"slices"

	"harness/reconcile/plan"
	"harness/schema/event"
	"harness/spec"
	"harness/status"
	"harness/status/spool"
)

// firing is a record to be, and its event file if it has one.
type firing struct {
	harness string
	record  status.Record
	event   *staged
}

func (c *Controller) newFiring(def *spec.Harness, trigger status.Trigger, e *event.Envelope) firing {
	f := firing{harness: def.Name, record: status.Record{Trigger: trigger}}
	if e != nil {
		f.record.Source, f.record.Group = e.Source, c.group(def, e)
		f.record.EventID, _ = e.Value("event.id")
	}
	return f
}

// group hashes an event's group_by values, with a key so that they cannot be
// guessed back. An event that lacks one is in a group of its own.
func (c *Controller) group(def *spec.Harness, e *event.Envelope) string {
	if len(def.GroupBy) == 0 {
		return ""
	}
	mac := hmac.New(sha256.New, c.groupKey)
	for _, field := range def.GroupBy {
		value, ok := e.Field(field)
		if !ok {
			value = e.EventID
		}
		_, _ = fmt.Fprintf(mac, "%t%q", ok, value)
	}
	return hex.EncodeToString(mac.Sum(nil)[:12])
}

// admit records a firing, unless its harness has meanwhile ceased to be a job.
func (c *Controller) admit(t *turn, f *firing) *status.Record {
	u := c.units[f.harness]
	if u == nil || u.def == nil || !u.def.IsJob() {
		return nil
	}
	var r *status.Record
	c.step(t, u, func(d plan.Desired, o plan.Observed, w plan.World) (result plan.Result) {
		result, r = plan.Admit(d, o, w, f.record)
		return result
	})
	if r.Outcome == status.RunQueued && f.event != nil {
		c.claim(t, f.event, r)
	}
	return r
}

// Deliver fires every harness that an event is bound to and passes the filters
// of, in one transaction, and returns once that is on disk. A deliveryID that
// was accepted before fires nothing.
func (c *Controller) Deliver(_ context.Context, e *event.Envelope, deliveryID string) (status.Delivery, error) {
	answer := status.Delivery{Decision: status.Ignored, Firings: []status.Firing{}}
	var firings []firing
	for _, def := range c.Snapshot().Bound(e.Source) {
		if !e.Fires(def.Match, def.Exclude) {
			continue
		}
		f := c.newFiring(def, status.Trigger(e.Kind), e)
		var err error
		if f.event, err = c.stage(e); err != nil {
			return answer, err
		}
		defer c.discard(f.event)
		firings = append(firings, f)
	}
	if len(firings) == 0 {
		return answer, nil
	}
	err := c.ask(func(t *turn) error {
		if deliveryID != "" && t.durable().Delivered(e.Source, deliveryID, c.clock.wall) {
			answer.Decision = status.Duplicate
			return nil
		}
		full := 0
		for i := range firings {
			if r := c.admit(t, &firings[i]); r != nil {
				answer.Decision = status.Fired
				answer.Firings = append(answer.Firings, status.Firing{Harness: r.Harness, RunID: r.RunID, Decision: r.Outcome})
				if r.Reason == status.ReasonQueueFull {
					full++
				}
			}
		}
		if full > 0 && full == len(answer.Firings) {
			return status.ErrQueuesFull
		}
		if deliveryID != "" && answer.Decision == status.Fired {
			t.durable().PutDelivery(e.Source, deliveryID, c.clock.wall)
		}
		return nil
	})
	for _, f := range answer.Firings {
		c.placeEarly(spool.Run{Harness: f.Harness, ID: f.RunID})
	}
	return answer, err
}

// CatchUp fires the harnesses that want to look for what a channel sent while it was not heard.
func (c *Controller) CatchUp(source string) {
	err := c.ask(func(t *turn) error {
		for _, def := range c.config.Bound(source) {
			if def.CatchUp {
				c.admit(t, &firing{harness: def.Name, record: status.Record{Trigger: status.ByCatchUp, Source: source}})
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
	_ = c.ask(func(t *turn) error {
		t.durable().PutSetting("cursor "+source, cursor)
		return nil
	})
}

// Trigger fires a job by hand, with the event in eventFile unless that is empty.
func (c *Controller) Trigger(name string, eventFile []byte) (status.Record, error) {
	s := c.Snapshot()
	def, err := jobNamed(s, name)
	if err != nil {
		return status.Record{}, err
	}
	f := c.newFiring(def, status.ByManual, nil)
	if len(eventFile) > 0 {
		e, err := s.Replay(def, eventFile)
		if err != nil {
			return status.Record{}, Refuse(ErrInvalid, "%v", err)
		}
		f = c.newFiring(def, status.ByManual, e)
		if f.event, err = c.stage(e); err != nil {
			return status.Record{}, err
		}
		defer c.discard(f.event)
	}
	var record status.Record
	err = c.ask(func(t *turn) error {
		if _, err := jobNamed(c.config.Snapshot, name); err != nil {
			return err
		}
		record = *c.admit(t, &f)
		return nil
	})
	c.placeEarly(spooled(&record))
	return record, err
}

// Retry queues a finished run again with its event or, if id is 0, every run
// that failed and has not been repeated.
func (c *Controller) Retry(name string, id int64) (records []status.Record, err error) {
	err = c.ask(func(t *turn) error {
		if _, err := jobNamed(c.config.Snapshot, name); err != nil {
			return err
		}
		runs, err := c.toRetry(name, id)
		if err != nil {
			return err
		}
		c.step(t, c.units[name], func(d plan.Desired, o plan.Observed, w plan.World) (result plan.Result) {
			result, records = plan.Retry(d, o, w, runs)
			return result
		})
		return nil
	})
	return records, err
}

func (c *Controller) toRetry(name string, id int64) ([]status.Record, error) {
	if id != 0 {
		r, err := c.opts.Store.Run(name, id)
		if err != nil {
			return nil, err
		}
		if !r.Outcome.Finished() {
			return nil, Refuse(ErrConflict, "run %d of %q is still %s", id, name, r.Outcome)
		}
		if err := c.spool.Place(spooled(&r)); err != nil {
			return nil, err
		}
		if _, err := os.Stat(c.opts.Dir.Run(name, id, status.EventFile)); r.EventID != "" && err != nil {
			return nil, Refuse(ErrConflict, "the event of run %d of %q was not kept; have its sender deliver it again", id, name)
		}
		return []status.Record{r}, nil
	}
	runs, err := c.opts.Store.Runs(name, 0)
	repeated := map[int64]bool{}
	for _, r := range runs {
		repeated[r.RetryOf] = true
	}
	slices.Reverse(runs)
	return slices.DeleteFunc(runs, func(r status.Record) bool { return !r.Outcome.Retriable() || repeated[r.RunID] }), err
}

// chain fires the jobs that follow a run, in the transaction that records its outcome.
func (c *Controller) chain(t *turn, earlier *status.Record) {
	followers := c.config.Bound("run." + earlier.Harness)
	if len(followers) == 0 {
		return
	}
	output := c.opts.Dir.Run(earlier.Harness, earlier.RunID, status.StreamFile)
	if _, err := os.Stat(output); err != nil {
		output = c.opts.Dir.Run(earlier.Harness, earlier.RunID, status.LogFile)
	}
	for _, def := range followers {
		e := event.NewRun(event.Run{
			Harness: earlier.Harness, RunID: earlier.RunID, Outcome: string(earlier.Outcome),
			ExitCode: earlier.ExitCode, Iteration: max(earlier.Iteration, 1),
		}, c.clock.wall)
		if !e.Fires(def.Match, def.Exclude) {
			continue
		}
		var r *status.Record
		c.step(t, c.units[def.Name], func(d plan.Desired, o plan.Observed, w plan.World) (result plan.Result) {
			result, r = plan.Follow(d, o, w, earlier, c.newFiring(def, status.ByRun, e).record, c.maxIterations)
			return result
		})
		if r.Outcome == status.RunQueued {
			c.placeRunEvent(t, e, output, r)
		}
	}
}

func (c *Controller) maxIterations(name string) int {
	if def := c.config.Harnesses[name]; def != nil {
		return def.MaxIterations
	}
	return 0
}
