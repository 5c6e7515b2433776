package plan

import (
	"fmt"

	"harness/schema"
	"harness/status"
)

// Takeover is a finished run in whose tree and conversation a person is working.
type Takeover struct {
	Run status.Record `json:"run"`
	// Workdir is that of the run's job.
	Workdir string `json:"workdir"`
}

// Excludes reports whether r, a run of def, has or would have the tree or the conversation that is taken over.
func (t *Takeover) Excludes(def *schema.Harness, r *status.Record) bool {
	switch {
	case r.Worktree != "" && r.Worktree == t.Run.Worktree:
		return true
	case r.Worktree == "" && !def.Worktree && t.Run.Worktree == "" && def.Workdir == t.Workdir:
		return true
	case r.Harness != t.Run.Harness:
		return false
	}
	sameGroup := len(def.GroupBy) == 0 || r.Group == t.Run.Group
	return r.Resumes == t.Run.Session || def.Conversation == schema.ConversationContinue && sameGroup
}

// takeoverBefore returns the takeover that a queued run must wait for, or nil.
func (p *planner) takeoverBefore(r *status.Record) *Takeover {
	for _, t := range p.world.Takeovers {
		if t.Excludes(p.def, r) {
			return t
		}
	}
	return nil
}

// takeoverStatus says that a queued run waits for a takeover, or returns nil.
func (p *planner) takeoverStatus() *Status {
	if len(p.world.Takeovers) == 0 {
		return nil
	}
	for _, r := range p.state.Queue {
		if t := p.takeoverBefore(r); t != nil {
			return &Status{
				State: status.Idle, Ready: true, Reason: status.ReasonTakenOver,
				Message: fmt.Sprintf("waiting for the takeover of run %d of %s to end", t.Run.RunID, t.Run.Harness),
			}
		}
	}
	return nil
}
