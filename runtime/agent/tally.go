package agent

import (
	"cmp"
	"hash/maphash"
	"strings"
	"time"
	"unique"

	"harness/runtime/zone"
)

// key is the hash of an id, so that a tally keeps no reference to the line that held it.
type key uint64

var seed = maphash.MakeSeed()

func keyOf(id string) key { return key(maphash.String(seed, id)) }

// call is one answer of a model.
type call struct {
	model  string
	tokens Tokens
	// usd is what the CLI charged it; a CLI that knows no price writes zero.
	usd float64
	// session is the id of the session whose bill will cover it, if any.
	session string
}

// bill is a CLI's own total for a session, where it does not price each call.
type bill struct {
	// usd is zero when the CLI knew no price.
	usd    float64
	tokens map[string]Tokens
	// running says that the CLI keeps it up to date. Any other is void once a call follows it.
	running bool
	// session is as in the calls that it covers.
	session string
}

// tally counts what has happened since a given time. Each thing is stored by its id, so that reading a
// record twice counts it once.
type tally struct {
	since time.Time
	// zone is the one in which the CLI tells the time.
	zone     *time.Location
	calls    map[key]call
	failures map[key]Class
	// tools and denied hold the name of each call's tool.
	tools, denied map[key]string
	bills         map[key]bill
	// lastCall and billedTo hold, by session, the time of its last call and of the last that a bill covers.
	lastCall, billedTo map[key]time.Time
	// earlierCosts is Subject.EarlierCosts.
	earlierCosts map[string]float64
	lastSuccess  time.Time
	failing      *Failure
	// resetAt is the end of a usage limit that was announced apart from any failure.
	resetAt time.Time
}

func newTally(since time.Time) *tally {
	return &tally{
		since: since, zone: zone.Local(), calls: map[key]call{}, failures: map[key]Class{},
		tools: map[key]string{}, denied: map[key]string{}, bills: map[key]bill{},
	}
}

func (t *tally) counts(at time.Time) bool { return !at.Before(t.since) }

func (t *tally) answered(id string, at time.Time, c call) {
	if !t.counts(at) {
		return
	}
	k := keyOf(id)
	c.model = strings.Clone(c.model)
	c.tokens = c.tokens.withoutOutliers().max(t.calls[k].tokens)
	put(&t.lastCall, keyOf(c.session), later(t.lastCall[keyOf(c.session)], at))
	t.calls[k] = c
	t.reached(at)
}

// reached records that the model answered at that time.
func (t *tally) reached(at time.Time) {
	t.lastSuccess = later(t.lastSuccess, at)
	if t.failing != nil && !at.Before(t.failing.At) {
		t.failing = nil
	}
}

func (t *tally) failed(id string, f Failure) {
	if !t.counts(f.At) {
		return
	}
	t.failures[keyOf(id)] = f.Class
	if f.At.Before(t.lastSuccess) || t.failing != nil && f.At.Before(t.failing.At) {
		return
	}
	// A CLI's last attempt often lacks the reset time that earlier ones gave, so keep that.
	if f.ResetAt.IsZero() && t.failing != nil && t.failing.ResetAt.After(f.At) {
		f.ResetAt = t.failing.ResetAt
	}
	t.failing = &f
}

func (t *tally) tool(id, name string, at time.Time) {
	if t.counts(at) {
		t.tools[keyOf(id)] = unique.Make(name).Value()
	}
}

// deny takes "" for the name of a tool that its call has given.
func (t *tally) deny(id, name string, at time.Time) {
	if t.counts(at) {
		t.denied[keyOf(id)] = cmp.Or(strings.Clone(name), t.tools[keyOf(id)])
	}
}

func (t *tally) billed(id string, b bill) {
	put(&t.billedTo, keyOf(b.session), t.lastCall[keyOf(b.session)])
	t.bills[keyOf(id)] = b
}

// hasUnbilledCall reports whether a call has followed its session's last bill.
func (t *tally) hasUnbilledCall() bool {
	for session, at := range t.lastCall {
		if at.After(t.billedTo[session]) {
			return true
		}
	}
	return false
}

// includes reports whether t has each of other's calls.
func (t *tally) includes(other *tally) bool {
	for k := range other.calls {
		if _, ok := t.calls[k]; !ok {
			return false
		}
	}
	return true
}

func (t *tally) totals() Totals {
	out := Totals{Calls: len(t.calls), ToolCalls: len(t.tools), Denied: len(t.denied), LastSuccess: t.lastSuccess}
	for _, class := range t.failures {
		put(&out.Errors, class, out.Errors[class]+1)
	}
	if t.failing != nil {
		out.Failing = new(*t.failing)
	}

	// Whole nanodollars add up the same in any order.
	var nanos int64
	add := func(usd float64) {
		if usd > 0 {
			nanos += int64(min(usd, 1e6)*1e9 + 0.5)
		}
	}
	priced := true
	for _, c := range t.calls {
		if c.tokens != (Tokens{}) {
			put(&out.Tokens, c.model, out.Tokens[c.model].plus(c.tokens))
			priced = priced && c.usd > 0
		}
		add(c.usd)
	}
	if len(t.bills) > 0 {
		nanos, priced = 0, true
		unbilled := t.hasUnbilledCall()
		var billed map[string]Tokens
		for _, b := range t.bills {
			add(b.usd)
			priced = priced && b.usd > 0 && (b.running || !unbilled)
			for model, used := range b.tokens {
				put(&billed, model, billed[model].plus(used.withoutOutliers()))
			}
		}
		// A bill also covers calls that left no record, such as those for a title.
		if sum(billed) >= sum(out.Tokens) && len(billed) > 0 {
			out.Tokens = billed
		}
	}
	if priced && nanos > 0 {
		out.CostUSD = new(float64(nanos) / 1e9)
	} else {
		out.PartialUSD = float64(nanos) / 1e9
	}
	return out
}

// combine merges the transcript's and the stream's tallies of one process. Either may lag or be
// missing, and each has figures that the other lacks.
func combine(transcript, stream *tally) Totals {
	out, s := transcript.totals(), stream.totals()
	out.Calls = max(out.Calls, s.Calls)
	out.ToolCalls = max(out.ToolCalls, s.ToolCalls)
	out.Denied = max(out.Denied, s.Denied)
	for class, n := range s.Errors {
		put(&out.Errors, class, max(out.Errors[class], n))
	}
	if sum(s.Tokens) > sum(out.Tokens) {
		out.Tokens = s.Tokens
	}
	if out.CostUSD == nil {
		out.CostUSD = s.CostUSD
	}
	if out.Failing == nil && s.Failing != nil && !s.Failing.At.Before(out.LastSuccess) {
		out.Failing = s.Failing
	}
	if out.LastSuccess.IsZero() {
		out.LastSuccess = s.LastSuccess
	}
	if f := out.Failing; f != nil {
		if announced := later(transcript.resetAt, stream.resetAt); announced.After(f.At) {
			f.ResetAt = announced
		}
		if f.Class != Quota {
			f.ResetAt = time.Time{}
		}
	}
	return out
}

func put[K comparable, V any](m *map[K]V, k K, v V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[k] = v
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (t Tokens) plus(o Tokens) Tokens {
	return Tokens{t.Input + o.Input, t.Output + o.Output, t.CacheRead + o.CacheRead, t.CacheWrite + o.CacheWrite}
}

func (t Tokens) minus(o Tokens) Tokens {
	return Tokens{t.Input - o.Input, t.Output - o.Output, t.CacheRead - o.CacheRead, t.CacheWrite - o.CacheWrite}.max(Tokens{})
}

// withoutOutliers drops counts that only a damaged record can hold, and that would overflow a sum.
func (t Tokens) withoutOutliers() Tokens {
	if max(t.Input, t.Output, t.CacheRead, t.CacheWrite) > 1e12 {
		return Tokens{}
	}
	return t.max(Tokens{})
}

func (t Tokens) max(o Tokens) Tokens {
	return Tokens{max(t.Input, o.Input), max(t.Output, o.Output), max(t.CacheRead, o.CacheRead), max(t.CacheWrite, o.CacheWrite)}
}

func sum(byModel map[string]Tokens) (n int64) {
	for _, t := range byModel {
		n += t.Input + t.Output + t.CacheRead + t.CacheWrite
	}
	return n
}
