package rig

import "time"

// These types restate the public JSON, so that a renamed field fails a test.

// Daemon is the output of `daemon status`.
type Daemon struct {
	KeeperPID      int `json:"keeper_pid"`
	ControllerPID  int `json:"controller_pid"`
	Version        string
	Harnesses      int
	ConfigErrors   []Problem `json:"config_errors"`
	ConfigWarnings []Problem `json:"config_warnings"`
	Listeners      []struct{ Name, URL, Error string }
	StorageError   string   `json:"storage_error"`
	KeeperLacks    []string `json:"keeper_lacks"`
	UpgradeError   string   `json:"upgrade_error"`
}

// Problem is a config error or warning.
type Problem struct {
	File, Message string
	Line, Column  int
}

// Harness is an item of `list`.
type Harness struct {
	Name, Kind, State, File, Note string
	PID, Restarts, Queued         int
	Paused                        bool
	Generation                    int
	ObservedGeneration            int       `json:"observed_generation"`
	ConsecutiveFailures           int       `json:"consecutive_failures"`
	InFlight                      []int     `json:"in_flight"`
	NextRun                       time.Time `json:"next_run"`
	WaitingUntil                  time.Time `json:"waiting_until"`
	LastRun                       *Record   `json:"last_run"`
	LastExit                      *Exit     `json:"last_exit"`
	Conditions                    []Condition
	Usage                         *Usage
}

// Condition is one of a harness's conditions.
type Condition struct {
	Type, Reason, Message string
	Status                bool
}

// Condition returns the condition of a type, or the zero one.
func (h Harness) Condition(conditionType string) Condition {
	for _, c := range h.Conditions {
		if c.Type == conditionType {
			return c
		}
	}
	return Condition{}
}

// Exit is how a process ended.
type Exit struct {
	ExitCode      *int `json:"exit_code"`
	Signal, Error string
}

// Record is an item of `runs`.
type Record struct {
	Harness, Trigger, Outcome, Reason string
	RunID                             int `json:"run_id"`
	Exit
	QueuedAt                      time.Time `json:"queued_at"`
	StartedAt                     time.Time `json:"started_at"`
	EndedAt                       time.Time `json:"ended_at"`
	Window                        time.Time
	Source, Group, Worktree       string
	EventID                       string `json:"event_id"`
	MissingPath                   string `json:"missing_path"`
	RetryOf                       int    `json:"retry_of"`
	Retried                       bool
	Coalesced, Attempt, Iteration int
	Usage                         *Usage
}

// Finished reports whether the outcome is final.
func (r Record) Finished() bool {
	return r.Outcome != "awaiting_approval" && r.Outcome != "queued" && r.Outcome != "running"
}

// Usage is what an agent did.
type Usage struct {
	ModelCalls  int            `json:"model_calls"`
	ModelErrors map[string]int `json:"model_errors"`
	ToolCalls   int            `json:"tool_calls"`
	DeniedTools int            `json:"denied_tools"`
	Tokens      map[string]int
	CostUSD     *float64 `json:"cost_usd"`
	Transcript  string
}
