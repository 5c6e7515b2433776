package template

import "strings"

// Tier says how far a value can be trusted.
type Tier string

// The tiers of the context.
const (
	Operator  Tier = "operator"
	Daemon    Tier = "daemon"
	Typed     Tier = "typed"
	Actor     Tier = "trusted actor"
	Untrusted Tier = "untrusted"
)

// Path is one entry of the context that templates are rendered against.
type Path struct {
	Name string
	Tier Tier
	Help string
}

const metaPrefix = "event.meta."

// Paths is the whole context, in the order of the documentation.
var Paths = []Path{
	{"harness.name", Operator, "The harness's name"},
	{"harness.workdir", Operator, "The directory in which the process starts"},
	{"model", Operator, "The `model` key, when set"},
	{"package.dir", Daemon, "The installed package's directory, when the harness has a `source`"},
	{"run.id", Daemon, "The run's number; jobs only"},
	{"run.trigger", Daemon, "`schedule`, `catch_up`, `manual`, `webhook`, `channel`, `run` or `reply`; jobs only"},
	{"run.source", Daemon, "The source that caused the run, such as `webhook.github`"},
	{"run.started_at", Daemon, "The start, in RFC 3339 and UTC"},
	{"run.date", Daemon, "`YYYY-MM-DD` of the window that the run stands for, else of its start, in the schedule's zone"},
	{"run.result_file", Daemon, "The path at which the run may write its [result](results.md#the-result-file); jobs only"},
	{"run.result_help", Daemon, "A paragraph that tells an agent how to write that file; jobs only"},
	{"prompt", Operator, "The prompt; only in `argv`, with `argv` delivery"},
	{"prompt_file", Daemon, "The path of a file that holds the prompt; only in `argv`, with `file` delivery"},
	{"event.file", Daemon, "The path of the whole event, as JSON"},
	{"event.id", Daemon, "The event's id"},
	{"event.kind", Daemon, "`webhook`, `channel` or `run`"},
	{"event.source", Daemon, "The event's source"},
	{"event.received_at", Daemon, "When the event arrived"},
	{"event.name", Typed, "The forge's name for the event, such as `pull_request`"},
	{"event.action", Typed, "Such as `opened`"},
	{"event.repo", Typed, "`OWNER/NAME`"},
	{"event.number", Typed, "The number of the pull request or issue"},
	{"event.url", Typed, "Its web address"},
	{"event.sha", Typed, "The head commit"},
	{metaPrefix + "KEY", Typed, "A value from a channel notification's `meta`"},
	{"event.actor", Actor, "The sender's login, only if the webhook's `trusted_actors` lists it"},
	{"event.title", Untrusted, "The title of the pull request or issue"},
	{"event.body", Untrusted, "Its description"},
	{"event.comment", Untrusted, "The comment's text"},
	{"event.ref", Untrusted, "The ref that was pushed"},
	{"event.content", Untrusted, "A channel notification's text"},
}

// TierOf returns the tier of a path, or "" if the context has no such path.
func TierOf(path string) Tier {
	if key, ok := strings.CutPrefix(path, metaPrefix); ok {
		if !isWord(key) || len(key) > 32 {
			return ""
		}
		return Typed
	}
	for _, p := range Paths {
		if p.Name == path {
			return p.Tier
		}
	}
	return ""
}

func isPath(s string) bool {
	for word := range strings.SplitSeq(s, ".") {
		if !isWord(word) {
			return false
		}
	}
	return true
}

func isWord(s string) bool {
	for i, c := range s {
		if (c < 'a' || c > 'z') && (i == 0 || c != '_' && (c < '0' || c > '9')) {
			return false
		}
	}
	return s != ""
}
