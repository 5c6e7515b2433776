package schema

import (
	"slices"
	"time"

	"harness/schema/event"
	"harness/schema/when"
)

// Kind says what a harness executes.
type Kind string

// The kinds that are not agent adapters.
const (
	Command Kind = "command"
	Generic Kind = "generic"
)

// IsAgent reports whether an adapter builds the kind's argv.
func (k Kind) IsAgent() bool { return k != Command && k != Generic }

// RestartPolicy says which exits are followed by another start.
type RestartPolicy string

// The restart policies. "unless-stopped" decodes to RestartAlways.
const (
	RestartNo        RestartPolicy = "no"
	RestartOnFailure RestartPolicy = "on-failure"
	RestartAlways    RestartPolicy = "always"
)

const unlessStopped = "unless-stopped"

// OnChange says what an edit does to a running resident.
type OnChange string

// The values of on_change.
const (
	ChangeRestart OnChange = "restart"
	ChangeHold    OnChange = "hold"
)

// Signal is the name of a signal, such as "SIGINT".
type Signal string

// SignalTerm is the default stop_signal.
const SignalTerm Signal = "SIGTERM"

const signalPrefix = "SIG"

// StopTarget says which processes get the stop signal.
type StopTarget string

// The values of stop_target.
const (
	StopAll  StopTarget = "all"
	StopMain StopTarget = "main"
)

// Overlap says what a firing does while an earlier one is still in flight.
type Overlap string

// The values of on_overlap.
const (
	OverlapSkip    Overlap = "skip"
	OverlapQueue   Overlap = "queue"
	OverlapReplace Overlap = "replace"
)

// Delivery says how a command receives its prompt.
type Delivery string

// The values of prompt_delivery.
const (
	DeliverArgv  Delivery = "argv"
	DeliverStdin Delivery = "stdin"
	DeliverFile  Delivery = "file"
)

// Shutdown says how a resident is stopped when its operating hours end.
type Shutdown string

// The values of hours_shutdown.
const (
	ShutdownGraceful  Shutdown = "graceful"
	ShutdownImmediate Shutdown = "immediate"
)

// WorktreeAt says which commit a run's worktree starts from.
type WorktreeAt string

// The values of worktree_at.
const (
	AtHead  WorktreeAt = "head"
	AtEvent WorktreeAt = "event"
)

// OnDenied says what it means for a run that its agent was denied a tool.
type OnDenied string

// The values of on_denied.
const (
	DeniedNeedsHuman OnDenied = "needs_human"
	DeniedIgnore     OnDenied = "ignore"
)

// Approval says before what a run waits for a person.
type Approval string

// ApproveStart has a run wait before it starts.
const ApproveStart Approval = "start"

// Conversation says whether an agent's run goes on from an earlier one.
type Conversation string

// The values of conversation.
const (
	ConversationFresh    Conversation = "fresh"
	ConversationContinue Conversation = "continue"
)

// Unlimited is the MaxRestarts of a harness that never gives up.
const Unlimited = -1

// Health is the probe that decides whether a resident is ready.
type Health struct {
	// Exactly one of Argv and URL is set.
	Argv     []string
	URL      string
	Interval time.Duration
	Timeout  time.Duration
	// Grace follows a start or a wake; failures during it are not counted.
	Grace    time.Duration
	Failures int
}

// Harness is a valid [harness.NAME] table with defaults applied and paths made
// absolute. Templates are as the operator wrote them. A zero cap means no cap.
type Harness struct {
	// Name is PROJECT/NAME for a project's harness, as are the names in After.
	Name        string
	Kind        Kind
	Description string
	Source      string

	Argv        []string
	Args        []string
	AgentArgs   []string
	Transcripts Kind
	Workdir     string
	Env         map[string]string
	EnvFile     string

	Prompt             string
	PromptFile         string
	PromptTemplate     string
	PromptTemplateFile string
	PromptDelivery     Delivery
	UntrustedInline    bool

	Model      string
	AutoAccept bool
	MaxTurns   int
	Quiet      bool

	Enabled      bool
	Restart      RestartPolicy
	RestartDelay time.Duration
	MaxRestarts  int
	StopGrace    time.Duration
	StopSignal   Signal
	StopTarget   StopTarget
	MaxMemory    int64
	MaxProcesses int
	OnChange     OnChange
	After        []string
	Health       *Health

	Hours                *when.Hours
	HoursShutdown        Shutdown
	HoursShutdownTimeout time.Duration

	Schedule *when.Schedule
	CatchUp  bool
	// Triggers holds "webhook.NAME", "channel.NAME", "run.NAME" and "manual".
	Triggers []string
	Match    event.Filter
	Exclude  event.Filter

	Timeout       time.Duration
	StallTimeout  time.Duration
	Interactive   bool
	KeepRuns      int
	MaxQueue      int
	OnOverlap     Overlap
	MaxParallel   int
	GroupBy       []string
	MaxIterations int
	Worktree      bool
	WorktreeAt    WorktreeAt

	PreRun       []string
	SuccessCheck []string
	OnDenied     OnDenied
	Approval     Approval
	Conversation Conversation

	MaxRunsPerDay int
	MaxTokens     int64
	MaxCostUSD    float64
	DailyCostUSD  float64
	QuotaGroup    string

	// required holds what its templates cannot do without, as they were at load.
	required []use
}

// HasPrompt reports whether one of the four prompt keys is set.
func (h *Harness) HasPrompt() bool {
	return h.Prompt != "" || h.PromptFile != "" || h.PromptTemplate != "" || h.PromptTemplateFile != ""
}

// IsJob reports whether each firing gets a run record.
func (h *Harness) IsJob() bool { return h.Schedule != nil || len(h.Triggers) > 0 }

// IsOneShot reports whether the process is expected to end by itself.
func (h *Harness) IsOneShot() bool { return h.IsJob() || h.HasPrompt() }

// HasSteps reports whether anything runs before or after the harness's own process.
func (h *Harness) HasSteps() bool { return h.PreRun != nil || h.SuccessCheck != nil }

// IsUnattended reports whether its runs must never wait for a person.
func (h *Harness) IsUnattended() bool { return h.IsJob() && !h.Interactive }

// Observed returns the agent whose transcripts tell what the harness does, or "".
func (h *Harness) Observed() Kind {
	if h.Kind.IsAgent() {
		return h.Kind
	}
	return h.Transcripts
}

func (h *Harness) takesEvents() bool {
	return slices.ContainsFunc(h.Triggers, func(trigger string) bool { return trigger != manual })
}

func (h *Harness) firedBy(source Section) bool {
	return slices.ContainsFunc(h.Triggers, func(trigger string) bool {
		kind, _ := cutTrigger(trigger)
		return kind == source
	})
}
