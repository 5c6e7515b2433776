package plan

import (
	"strings"

	"harness/schema/result"
	"harness/status"
)

// The classes of a failed model call that hold a job.
const (
	quotaClass = "quota"
	authClass  = "auth"
)

// maxToolNames bounds the text that a record gives to the names of denied tools, which the agent chooses.
const maxToolNames = 200

// judgement is how a run went.
type judgement struct {
	outcome status.Outcome
	reason  status.Reason
	// detail is for the record's error, and holds none of the run's output.
	detail string
}

// judge gives the outcome of a run that has ended.
func judge(proc Process) judgement {
	why := proc.Exit.Reason
	switch {
	case why == status.ReasonLost:
	// A run that had ended by the time it was told to has its own outcome.
	case proc.Stop != nil && proc.Exit.Awake >= proc.Stop.At:
		why = proc.Stop.Reason
	case overRunCap(proc) != "":
		why = status.ReasonBudget
	}
	switch why {
	case "":
		return judgeWork(proc)
	case status.ReasonTimeout, status.ReasonStalled:
		// Some agents wait out a refusal of their provider.
		if refusal := refusalOf(proc); refusal != "" {
			return judgement{outcome: status.RunFailed, reason: refusal}
		}
		return judgement{outcome: status.RunTimedOut, reason: why}
	case status.ReasonReplaced:
		return judgement{outcome: status.RunReplaced, reason: why}
	case status.ReasonStopped, status.ReasonRestarted:
		return judgement{outcome: status.RunCancelled, reason: why}
	case status.ReasonShutdown, status.ReasonLost:
		return judgement{outcome: status.RunInterrupted, reason: why}
	case status.ReasonBudget, status.ReasonCostUnknown:
		return judgement{outcome: status.RunBudgetExceeded, reason: why}
	case status.ReasonUnresolved:
		return judgement{outcome: status.RunSkipped, reason: why}
	default:
		return judgement{outcome: status.RunFailed, reason: why}
	}
}

// judgeWork gives the outcome of a run that ended by itself. The first case that applies decides.
func judgeWork(proc Process) judgement {
	found := proc.Exit.Findings
	failed := func(why status.Reason, detail string) judgement { return judgement{status.RunFailed, why, detail} }
	switch {
	case found.PreRunFailure != "":
		return failed(status.ReasonPreRunFailed, "pre_run "+found.PreRunFailure)
	case found.StartFailure != "":
		return failed(status.ReasonSpawnFailed, "its process "+found.StartFailure)
	case refusalOf(proc) != "" && (found.AgentFailed || !proc.Exit.succeeded()):
		return failed(refusalOf(proc), "")
	case found.OverBudget:
		return judgement{status.RunBudgetExceeded, status.ReasonBudget, "the agent stopped at its budget, by its own prices"}
	case found.AgentFailed:
		return failed(status.ReasonAgentError, "")
	case !proc.Exit.succeeded():
		return failed("", "")
	case found.NoWork:
		return failed(status.ReasonNoWork, "the agent made no model call")
	case found.BadResult != "":
		return failed(status.ReasonBadResult, "its result file: "+found.BadResult)
	case found.Verdict == result.Failed:
		return failed(status.ReasonReported, "")
	case wasDenied(proc) && !proc.Spec.IgnoresDenied:
		return judgement{status.RunNeedsHuman, status.ReasonDenied, "it was denied " + toolNames(found.DeniedTools)}
	case found.Verdict == result.NeedsHuman:
		return judgement{outcome: status.RunNeedsHuman, reason: status.ReasonAsked}
	case found.CheckFailure != "":
		return failed(status.ReasonCheckFailed, "success_check "+found.CheckFailure)
	}
	return judgement{outcome: status.RunSuccess}
}

// refusalOf returns the reason if the run's last model call met a usage limit or was refused its login, or "".
func refusalOf(proc Process) status.Reason {
	switch model := proc.Meter.Model; {
	case model == nil:
	case model.ErrorClass == quotaClass:
		return status.ReasonQuota
	case model.ErrorClass == authClass:
		return status.ReasonAuth
	}
	return ""
}

func wasDenied(proc Process) bool {
	return len(proc.Exit.Findings.DeniedTools) > 0 || proc.Meter.Usage != nil && proc.Meter.Usage.DeniedTools > 0
}

func toolNames(names []string) string {
	if len(names) == 0 {
		return "a tool"
	}
	plain := strings.Map(func(c rune) rune {
		if c < ' ' || c > '~' {
			return '?'
		}
		return c
	}, strings.Join(names, ", "))
	return plain[:min(len(plain), maxToolNames)]
}
