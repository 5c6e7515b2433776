package agent

import (
	"time"

	"harness/schema/result"
)

// Class says why a model call failed.
type Class string

// The classes of failure.
const (
	Quota     Class = "quota"
	Auth      Class = "auth"
	Timeout   Class = "timeout"
	Transport Class = "transport"
	Other     Class = "other"
)

// Classes lists every Class.
var Classes = []Class{Quota, Auth, Timeout, Transport, Other}

// Tokens are disjoint counts: Input leaves out what came from or went to the cache.
type Tokens struct {
	Input, Output, CacheRead, CacheWrite int64
}

// Failure is a model call that got no answer.
type Failure struct {
	Class Class
	At    time.Time
	// ResetAt is when a usage limit ends; zero if the CLI gave no time.
	ResetAt time.Time
}

// Totals is what one process has done since it started.
type Totals struct {
	// Calls counts the model calls that were answered, and Errors the others.
	Calls, ToolCalls, Denied, Sessions int
	Errors                             map[Class]int
	// Tokens is by model, and nil when unknown.
	Tokens map[string]Tokens
	// CostUSD is nil unless the CLI has priced every call.
	CostUSD                   *float64
	Transcript                string
	LastSuccess, LastActivity time.Time
	// Failing is set while the latest model call is a failed one.
	Failing *Failure
	// Ambiguous says that a session which may be this process's is left out, so that the figures may be short.
	Ambiguous bool
	// Gap names any other cause of that.
	Gap result.Gap
	// PartialUSD is what the calls that the CLI has priced have cost, while CostUSD is nil.
	PartialUSD float64
	// Ending is set only in the totals that Finish returns.
	Ending Ending
	// Claims is to be kept in the Subject whenever it changes.
	Claims Claims
}

// Stats counts what the observer had to leave out.
type Stats struct {
	// Ambiguous transcripts could belong to two processes, and are credited to neither.
	Ambiguous int64
	// Unreadable counts lines, files and queries.
	Unreadable int64
}

// Ending is what an agent had said by the time that its process ended.
type Ending struct {
	// Answer is its final message. It is untrusted, and not yet masked.
	Answer string
	// Failed says that it reported an error as its end, whatever its exit code.
	Failed bool
	// OverBudget says that the error was its own cap on cost.
	OverBudget bool
	// NoWork says that it reported having made no model call.
	NoWork bool
	// DeniedTools names each tool that it was denied, once.
	DeniedTools []string
	// Session is the id by which its conversation can be resumed, or "".
	Session string
}
