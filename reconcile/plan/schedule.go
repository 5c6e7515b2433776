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
	// A mark further ahead than wrongClock came from a clock that has since been put right.
	wrongClock = 24 * time.Hour
)

// decideWindows decides each window between the mark and now, once.
func (p *pass) decideWindows() {
	s := p.Def.Schedule
	if s == nil {
		p.Schedule = ""
		return
	}
	// After the clock is set back, a time of day waits for its mark, so as not to run
	// twice; an interval has no times of day, and goes on from now.
	ahead := p.Mark.Sub(p.Wall)
	if ahead > wrongClock || (ahead > 0 && s.Every() > 0) || (ahead < 0 && s.String() != p.Schedule) {
		p.Mark = p.Wall
	}
	p.Schedule = s.String()
	mark := p.Mark.In(p.Wall.Location())
	due, last := s.Due(mark, p.Wall)
	if due == 0 {
		return
	}
	p.Mark = last
	late, lastLate := s.Due(mark, p.Wall.Add(-lateAfter))
	firing := status.Record{Trigger: status.BySchedule, Window: last}
	switch {
	case late == 0 || p.Paused:
	case p.Def.CatchUp:
		firing.Trigger = status.ByCatchUp
	default:
		missed := p.newRecord(status.Record{Trigger: status.BySchedule, Window: lastLate, Coalesced: late})
		p.alert(schema.AlertMissed, p.close(missed, status.RunMissed, status.ReasonLate), fmt.Sprintf("missed %d of its scheduled times", late))
		due -= late
	}
	if due > 1 {
		firing.Coalesced = due
	}
	if due > 0 {
		p.admit(firing)
	}
}
