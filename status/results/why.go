package results

import (
	"cmp"
	"fmt"
	"strings"

	"harness/status"
)

var reasonWords = map[status.Reason]string{
	status.ReasonAsked:       "it asks for a person",
	status.ReasonReported:    "it says that it could not do its task",
	status.ReasonAgentError:  "the agent reported an error",
	status.ReasonAuth:        "its login or key was refused",
	status.ReasonQuota:       "it reached a usage limit",
	status.ReasonTimeout:     "it was stopped at its timeout",
	status.ReasonStalled:     "it was stopped after stall_timeout with no sign of life",
	status.ReasonShutdown:    "the daemon stopped",
	status.ReasonLost:        "the daemon was lost",
	status.ReasonRemoved:     "its job was removed",
	status.ReasonEventLost:   "its event file is missing or damaged",
	status.ReasonNotApproved: "it was not approved",
}

// Why says in the daemon's words why a run waits for approval, or did not succeed. Otherwise it is "".
func Why(r *status.Record) string {
	switch {
	case r.Phase == status.PhaseAwaitingApproval:
		return "it starts once it is approved"
	case !r.Finished() || r.Outcome == status.RunSuccess:
		return ""
	case r.EndsRejectedLoop():
		return "its loop reached max_iterations, and the last verdict is still reject"
	case r.Reason == status.ReasonDenied:
		return r.Error + ", which auto_accept or agent_args can allow"
	case r.Error != "":
		return strings.TrimPrefix(r.Error, fmt.Sprintf("harness %q: ", r.Harness))
	case r.MissingPath != "":
		return "its event has no " + r.MissingPath
	case r.Reason != "":
		return cmp.Or(reasonWords[r.Reason], r.Reason.Words())
	case r.Signal != "":
		return "it was ended by " + r.Signal
	case r.ExitCode != nil:
		return fmt.Sprint("it exited with code ", *r.ExitCode)
	}
	return ""
}
