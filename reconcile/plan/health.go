package plan

import (
	"fmt"
	"time"

	"harness/status"
)

// eagerProbe is the interval while a new process has yet to pass, so that what
// waits for it starts soon after it can.
const eagerProbe = 200 * time.Millisecond

// Health is where a process stands with its health check.
type Health struct {
	Passed   bool `json:"passed,omitempty"`
	Failures int  `json:"failures,omitempty"`

	Error   string        `json:"-"`
	Probing bool          `json:"-"`
	NextAt  time.Duration `json:"-"`
	// Report is the controller's answer to a Probe.
	Report *Report `json:"-"`
}

// Report is the result of one probe; Error is "" if it passed.
type Report struct {
	Error string
}

func describeUnhealthy(h Health) string {
	return joined(fmt.Sprintf("failed its health check (%d in a row)", h.Failures), h.Error)
}

func (p *planner) checkHealth(proc *Process) {
	check, h := p.def.Health, &proc.Health
	if check == nil || proc.Started == nil {
		return
	}
	if h.Report != nil {
		h.Error = h.Report.Error
		h.Report = nil
		h.Probing = false
		h.NextAt = p.world.Awake + check.Interval
		starting := !h.Passed && p.world.Awake < proc.Began+check.Grace
		waking := p.world.Woke != 0 && p.world.Awake < p.world.Woke+check.Grace
		switch {
		case h.Error == "":
			h.Passed = true
			h.Failures = 0
		case starting:
			h.NextAt = p.world.Awake + min(check.Interval, eagerProbe)
		case !waking:
			h.Failures++
		}
	}
	if h.Failures >= check.Failures {
		p.terminate(proc, status.ReasonUnhealthy)
	} else if !h.Probing && !p.waitUntil(h.NextAt) {
		h.Probing = true
		p.doTo(*proc, Probe, "")
	}
}
