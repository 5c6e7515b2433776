package status

import "strings"

// Reason is a fixed word that says why. The plan, the log, a condition and a
// run record use the same ones.
type Reason string

// Words gives the reason for a sentence.
func (r Reason) Words() string { return strings.ReplaceAll(string(r), "_", " ") }

// Why a harness is or is not running.
const (
	ReasonRunning       Reason = "running"
	ReasonArmed         Reason = "armed"
	ReasonEnabled       Reason = "enabled"
	ReasonDisabled      Reason = "disabled"
	ReasonStarted       Reason = "started_by_operator"
	ReasonStopped       Reason = "stopped_by_operator"
	ReasonRestarted     Reason = "restarted_by_operator"
	ReasonStarting      Reason = "starting"
	ReasonExited        Reason = "exited"
	ReasonSpawnFailed   Reason = "spawn_failed"
	ReasonFlapping      Reason = "flapping"
	ReasonMaxRestarts   Reason = "max_restarts"
	ReasonRemoved       Reason = "removed"
	ReasonChanged       Reason = "definition_changed"
	ReasonOffHours      Reason = "off_hours"
	ReasonDependency    Reason = "waiting_for_dependency"
	ReasonDependents    Reason = "waiting_for_dependents"
	ReasonBackground    Reason = "went_to_background"
	ReasonMaxMemory     Reason = "max_memory"
	ReasonMaxProcesses  Reason = "max_processes"
	ReasonUnhealthy     Reason = "unhealthy"
	ReasonShutdown      Reason = "daemon_stopped"
	ReasonGraceOver     Reason = "stop_grace_over"
	ReasonStorageFailed Reason = "storage_failed"
)

// Why a firing waits, is skipped or ends early.
const (
	ReasonLate          Reason = "noticed_late"
	ReasonQueued        Reason = "next_in_queue"
	ReasonOverlap       Reason = "overlap"
	ReasonQueueFull     Reason = "queue_full"
	ReasonPaused        Reason = "paused"
	ReasonTakenOver     Reason = "taken_over"
	ReasonUnresolved    Reason = "template_unresolved"
	ReasonTimeout       Reason = "timeout"
	ReasonStalled       Reason = "stalled"
	ReasonReplaced      Reason = "replaced"
	ReasonRetry         Reason = "retry_backoff"
	ReasonMaxParallel   Reason = "max_parallel"
	ReasonMaxIterations Reason = "max_iterations"
	ReasonBudget        Reason = "budget_exceeded"
	ReasonCostUnknown   Reason = "cost_unknown"
	ReasonQuota         Reason = "quota"
	ReasonWorktree      Reason = "worktree_failed"
	ReasonLost          Reason = "daemon_lost"
	ReasonRecordLost    Reason = "record_lost"
	ReasonEventLost     Reason = "event_lost"
	ReasonExpired       Reason = "expired"
)

// Why a run that has ended is no success, or was not let go on.
const (
	ReasonPreRunFailed Reason = "pre_run_failed"
	ReasonAgentError   Reason = "agent_error"
	ReasonAuth         Reason = "auth"
	ReasonNoWork       Reason = "no_work"
	ReasonBadResult    Reason = "bad_result"
	ReasonReported     Reason = "reported"
	ReasonDenied       Reason = "denied"
	ReasonAsked        Reason = "asked"
	ReasonCheckFailed  Reason = "check_failed"
	ReasonApproval     Reason = "awaiting_approval"
	ReasonNotApproved  Reason = "rejected"
)

// Why what is saved is or is not in force, and whether the model answers.
const (
	ReasonApplied        Reason = "applied"
	ReasonRestartToApply Reason = "restart_to_apply"
	ReasonRejected       Reason = "config_rejected"
	ReasonWaitingForUp   Reason = "waiting_for_up"
	ReasonAnswering      Reason = "answering"
)
