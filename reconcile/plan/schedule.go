package plan

import (
	"fmt"
	"time"

	"harness/schema"
	"harness/status"
)

const (
	// lateAfter is how late a window may be noticed and still run as scheduled.
	lateAfter = time.Minute
	// A DecidedUntil further ahead than wrongClock came from a clock that has since been put right.
	wrongClock = 24 * time.Hour
)

// decideWindows decides each window between DecidedUntil and now, once.
func (p *planner) decideWindows() {
	s := p.def.Schedule
	if s == nil {
		p.state.Schedule = ""
		return
	}
	// After the clock is set back, a time of day waits for DecidedUntil, so as not to run
	// twice; an interval has no times of day, and goes on from now.
	ahead := p.state.DecidedUntil.Sub(p.world.Wall)
	if ahead > wrongClock || (ahead > 0 && s.Every() > 0) || (ahead < 0 && s.String() != p.state.Schedule) {
		p.state.DecidedUntil = p.world.Wall
	}
	p.state.Schedule = s.String()
	// The windows before a change of zone are the old zone's: the new one's would seem to have been missed.
	if changed := p.world.ZoneChanged; s.Every() == 0 && changed.After(p.state.DecidedUntil) && !changed.After(p.world.Wall) {
		p.decideUntil(changed)
		p.state.DecidedUntil = changed
	}
	p.decideUntil(p.world.Wall)
}

// decideUntil decides the windows up to end, in the zone of end unless the schedule names one.
func (p *planner) decideUntil(end time.Time) {
	s := p.def.Schedule
	decided := p.state.DecidedUntil
	due, last := s.Due(decided, end)
	if due == 0 {
		return
	}
	p.state.DecidedUntil = last
	lateUntil := p.world.Wall.Add(-lateAfter).In(end.Location())
	if end.Before(lateUntil) {
		lateUntil = end
	}
	late, lastLate := s.Due(decided, lateUntil)
	firing := status.Record{Trigger: status.BySchedule, Window: last}
	switch {
	case late == 0 || p.desired.Paused:
	case p.def.CatchUp:
		firing.Trigger = status.ByCatchUp
	default:
		missed := p.newRecord(status.Record{Trigger: status.BySchedule, Window: lastLate, Coalesced: late})
		recorded := p.finish(missed, status.RunMissed, status.ReasonLate)
		p.alert(schema.AlertMissed, recorded, fmt.Sprintf("missed %d of its scheduled times", late))
		due -= late
	}
	if due > 1 {
		firing.Coalesced = due
	}
	if due > 0 {
		p.admit(firing)
	}
}
