// Package agent knows the coding-agent CLIs: how to start each one, and how to
// tell from its transcripts what a running one is doing.
//
// Each CLI has one file, which registers an Adapter.
package agent

import (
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
	flags func(h *schema.Harness, workdir string) []string
	// guard turns a prompt into the last arguments; nil means afterDashes.
	guard func(prompt string, afterAgentArgs bool) []string

	// workdir is for a CLI that may move to another directory as it starts.
	workdir func(p place) string
	// root is the directory or database in which a process keeps its transcripts.
	root func(p place) string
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
func (a *Adapter) OneShot(h *schema.Harness, workdir, prompt string) []string {
	guard := a.guard
	if guard == nil {
		guard = afterDashes
	}
	return slices.Concat([]string{a.Executable}, a.flags(h, workdir), h.AgentArgs, guard(prompt, len(h.AgentArgs) > 0))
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
