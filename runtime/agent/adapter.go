// Package agent knows the coding-agent CLIs: how to start each one, and how to
// tell from its transcripts what a running one is doing.
//
// Each CLI has one file, which registers an Adapter.
package agent

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"harness/schema"
)

// CostReport says when a CLI tells what its calls have cost.
type CostReport int

// The values of Adapter.Cost.
const (
	CostNever CostReport = iota
	CostLive
	CostAtEnd
)

// Adapter is all that Harness knows of one agent CLI.
type Adapter struct {
	Kind       schema.Kind
	Executable string
	// Structured says that a one-shot prints JSON lines, and so runs on pipes.
	Structured bool
	Cost       CostReport
	// NoTokens says that the CLI keeps no count of the tokens it has used.
	NoTokens bool

	// flags are a one-shot's arguments, up to agent_args.
	flags func(in Invocation) []string
	// variable returns an entry for a one-shot's environment, or "".
	variable func(in Invocation) string
	// resume returns the arguments that go on with in.Resume in in.Workdir. It is nil if the CLI cannot.
	resume func(in Invocation) []string
	// interactive holds what a takeover adds to resume's arguments.
	interactive []string
	// sessionFiles are the patterns, from root, of the file of the session whose id is %s.
	sessionFiles []string
	// sessionDir is the query for the directory of the session ?1, where root is a database.
	sessionDir string
	// forksElsewhere says that resume makes a new session of one that belongs to another directory.
	forksElsewhere bool
	// fetch is for a CLI that must be given such a session first.
	fetch func(ctx context.Context, c *Conversation, scratch string, run RunCLI) error
	// guard turns a prompt into the last arguments; nil means afterDashes.
	guard func(prompt string, afterAgentArgs bool) []string

	// unrecorded is the flag that keeps the CLI from writing a transcript.
	unrecorded string
	// workdir is for a CLI that may move to another directory as it starts.
	workdir func(p place) string
	// root is the directory or database in which a process keeps its transcripts.
	root func(p place) string
	// formerRoot is for a CLI whose older releases may keep them elsewhere.
	formerRoot func(workdir string) string
	// One of files and database says how to read what is there.
	files    *fileFormat
	database *databaseFormat
	// stream reads a line of a structured run, and returns the session id in it, if any.
	stream func(line gjson.Result, t *tally, at time.Time) (id string)
	// streamMessage finds the message in a line of a structured run, if it holds one.
	streamMessage func(line gjson.Result) (message, bool)
	// describe puts a stream line into words, and reports whether it is this CLI's.
	describe func(line gjson.Result) ([]string, bool)
}

// Invocation is what the argv of a one-shot depends on, but for its prompt.
type Invocation struct {
	*schema.Harness
	// Workdir is the harness's own, or is in the run's worktree.
	Workdir string
	// ResultDir holds the result files of the harness's runs, or is "".
	ResultDir string
	// AsksForResult says that the prompt tells the agent of its result file.
	AsksForResult bool
	// GitDirs returns the git directory of the workdir's tree and the one that all its worktrees share, or "" for both.
	GitDirs func() (own, common string)
	// Resume is the conversation to go on with, or nil.
	Resume *Conversation
}

// needsResultGrant reports whether the agent must be allowed to write its result file, and nothing else.
func (in Invocation) needsResultGrant() bool {
	return in.AsksForResult && in.ResultDir != "" && !in.AutoAccept
}

var adapters []*Adapter

func register(a Adapter) *Adapter {
	adapters = append(adapters, &a)
	return &a
}

// For returns the adapter of an agent kind.
func For(kind schema.Kind) (*Adapter, bool) {
	for _, a := range adapters {
		if a.Kind == kind {
			return a, true
		}
	}
	return nil, false
}

// Resident returns the argv of an interactive session.
func (a *Adapter) Resident(h *schema.Harness) []string {
	return slices.Concat([]string{a.Executable}, h.Args)
}

// OneShot returns the argv that answers prompt and exits.
func (a *Adapter) OneShot(in Invocation, prompt string) []string {
	guard := a.guard
	if guard == nil {
		guard = afterDashes
	}
	var resume []string
	if in.Resume != nil {
		resume = a.resume(in)
	}
	afterValues := len(in.AgentArgs) > 0 || in.Resume != nil || in.needsResultGrant()
	return slices.Concat([]string{a.Executable}, a.flags(in), in.AgentArgs, resume, guard(prompt, afterValues))
}

// Environment returns a one-shot's env with what the CLI needs besides. A variable that is set stays as it is.
func (a *Adapter) Environment(in Invocation, env []string) []string {
	if a.variable == nil {
		return env
	}
	entry := a.variable(in)
	if name, _, ok := strings.Cut(entry, "="); !ok || (place{env: env}).getenv(name) != "" {
		return env
	}
	return append(env, entry)
}

// afterDashes keeps a prompt from being read as an option, or as one more value
// of the operator's last flag.
func afterDashes(prompt string, afterAgentArgs bool) []string {
	if afterAgentArgs || strings.HasPrefix(prompt, "-") {
		return []string{"--", prompt}
	}
	return []string{prompt}
}

// avoidSubcommands is afterDashes for a CLI that would run a one-word prompt as one of these subcommands.
func avoidSubcommands(subcommands string) func(string, bool) []string {
	return func(prompt string, afterAgentArgs bool) []string {
		return afterDashes(prompt, afterAgentArgs || slices.Contains(strings.Fields(subcommands), prompt))
	}
}

// when returns words if they are wanted.
func when(wanted bool, words ...string) []string {
	if !wanted {
		return nil
	}
	return words
}

func modelFlag(h *schema.Harness) []string { return when(h.Model != "", "--model", h.Model) }

// quoteJSON returns a JSON string, which is a TOML string too.
func quoteJSON(text string) string { return string(gjson.AppendJSONString(nil, text)) }
