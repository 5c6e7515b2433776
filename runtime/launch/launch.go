// Package launch turns a harness and its run into the one command that is
// executed: argv, environment and prompt delivery, with no shell in between.
package launch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"harness/runtime/agent"
	"harness/runtime/keeper"
	"harness/schema"
	"harness/schema/event"
	"harness/schema/result"
	"harness/schema/template"
)

// Run is what templates and the environment tell of a run record.
type Run struct {
	ID              int64
	Trigger, Source string
	// Window is the schedule window that the run stands for, or zero.
	Window time.Time
	// ResultFile is where it may write its result.
	ResultFile string
	// Resume is the agent's session to go on with, or "".
	Resume string
	// IsReply says that its prompt is the reply in its event.
	IsReply bool
}

// Request is one spawn.
type Request struct {
	Harness    *schema.Harness
	PackageDir string
	// Workdir overrides the harness's own, as a worktree does.
	Workdir string
	// Run is nil for a start that has no record, and Event for one with no event.
	Run       *Run
	Event     *event.Envelope
	EventFile string
	// PromptFile is where file delivery writes.
	PromptFile string
	// IsTakeover asks for the agent's own screen on the conversation Run.Resume, in the caller's terminal.
	IsTakeover bool
	// Environ is the daemon's environment.
	Environ []string
	// Now is the start, in the daemon's zone.
	Now time.Time
	// ReadFile reads prompt, template and env files.
	ReadFile func(path string) ([]byte, error)
}

func (r *Request) dir() string { return cmp.Or(r.Workdir, r.Harness.Workdir) }

// Command is ready to execute. It holds rendered text, so it is never logged or stored.
type Command struct {
	// Render leaves the executable's Path empty.
	keeper.Command

	// PreRun and SuccessCheck are the argv of its steps, or nil.
	PreRun, SuccessCheck []string

	Prompt string
	// Fenced lists the untrusted fields that went into the prompt.
	Fenced []template.Fenced

	// Resumes is the conversation that it goes on with, or nil.
	Resumes *agent.Conversation
	// Note is a line for the run's log, or "".
	Note string
}

// Render works out the command, with no side effect and no look-up of the
// executable. A required value that is absent gives a *template.UnresolvedError.
func Render(r Request) (*Command, error) {
	c, err := r.render()
	return c, Named(r.Harness.Name, err)
}

// Named puts a harness's name in front of an error, unless the error is nil or begins with it.
func Named(harness string, err error) error {
	prefix := fmt.Sprintf("harness %q: ", harness)
	if err == nil || strings.HasPrefix(err.Error(), prefix) {
		return err
	}
	return fmt.Errorf("%s%w", prefix, err)
}

func (r *Request) render() (c *Command, err error) {
	h := r.Harness
	if h.Kind == schema.Generic && h.HasPrompt() {
		return nil, errors.New(`generic runs sh and has no prompt synthesis; use an agent kind or harness = "command"`)
	}
	c = &Command{Command: keeper.Command{Dir: r.dir()}}
	if c.Env, err = r.environment(); err != nil {
		return nil, err
	}
	adapter, isAgent := agent.For(h.Kind)
	if r.IsTakeover {
		return c, r.invokeAgent(adapter, c, false)
	}
	text, where, err := r.promptSource()
	if err != nil {
		return nil, err
	}
	context := &context{Request: r}
	if c.Prompt, c.Fenced, err = r.prompt(text, where, context); err != nil {
		return nil, err
	}
	context.prompt = c.Prompt
	switch {
	case h.Kind == schema.Command:
		c.Argv, err = renderArgv("argv", h.Argv, context)
	case h.Kind == schema.Generic:
		c.Argv = slices.Concat([]string{"sh"}, h.Args)
	case !isAgent:
		err = fmt.Errorf("unknown kind %q", h.Kind)
	case h.HasPrompt():
		err = r.invokeAgent(adapter, c, r.asksForResult(text))
	default:
		c.Argv = adapter.Resident(h)
	}
	if err != nil {
		return nil, err
	}
	if len(c.Argv) == 0 {
		return nil, errors.New("a command harness needs argv")
	}
	if c.PreRun, err = renderArgv("pre_run", h.PreRun, context); err != nil {
		return nil, err
	}
	if c.SuccessCheck, err = renderArgv("success_check", h.SuccessCheck, context); err != nil {
		return nil, err
	}
	if h.PromptDelivery == schema.DeliverStdin {
		c.Stdin = append([]byte{}, c.Prompt...)
	} else if h.PromptDelivery != schema.DeliverFile && strings.Contains(c.Prompt, "\x00") {
		return nil, fmt.Errorf("%w: the prompt holds a NUL byte, which no argument can carry; save it as UTF-8", schema.ErrPromptDelivery)
	}
	return c, nil
}

// promptSource returns the harness's prompt or template, and where that is written.
func (r *Request) promptSource() (text, where string, err error) {
	h := r.Harness
	text, where = cmp.Or(h.Prompt, h.PromptTemplate), "prompt_template"
	if path := cmp.Or(h.PromptFile, h.PromptTemplateFile); path != "" {
		data, err := r.ReadFile(path)
		if err != nil {
			return "", "", fmt.Errorf("cannot read the prompt from %s: %w", path, withoutPath(err))
		}
		if schema.IsBlank(data) {
			return "", "", fmt.Errorf("the prompt file %s is empty; write the prompt in it", path)
		}
		text, where = schema.PromptText(data), path
	}
	return text, where, nil
}

func (r *Request) hasTemplate() bool {
	return r.Harness.PromptTemplate != "" || r.Harness.PromptTemplateFile != ""
}

// asksForResult reports whether the harness's prompt or template tells the agent of the result file.
func (r *Request) asksForResult(text string) bool {
	return r.hasTemplate() && strings.Contains(text, "run.result_") || strings.Contains(text, "HARNESS_RESULT_FILE")
}

func (r *Request) prompt(text, where string, values template.Values) (string, []template.Fenced, error) {
	isReply := r.Run != nil && r.Run.IsReply
	switch {
	case isReply && r.asksForResult(text):
		// The agent would otherwise write to the file that the earlier run was told of.
		return r.Event.Reply + "\n\n" + result.Help(r.Run.ResultFile), nil, nil
	case isReply:
		return r.Event.Reply, nil, nil
	case !r.hasTemplate():
		return text, nil, nil
	}
	t, errs := template.Parse(text, r.Harness.PromptPlace())
	if errs != nil {
		return "", nil, fmt.Errorf("%s: %w", where, errs[0])
	}
	return t.Render(values)
}

// renderArgv gives exactly one argument for each element.
func renderArgv(key string, elements []string, values template.Values) ([]string, error) {
	argv := slices.Clone(elements)
	for i := 1; i < len(argv); i++ {
		t, errs := template.Parse(argv[i], template.InArgv)
		if errs != nil {
			return nil, fmt.Errorf("%s[%d]: %w", key, i, errs[0])
		}
		var err error
		if argv[i], _, err = t.Render(values); err != nil {
			return nil, err
		}
	}
	return argv, nil
}

// NeedsEvent reports whether a template of h could use more of an event than
// the path of its file.
func NeedsEvent(h *schema.Harness) bool {
	mentions := func(text string) bool { return strings.Count(text, "event.") > strings.Count(text, "event.file") }
	return h.PromptTemplateFile != "" || mentions(h.PromptTemplate) ||
		slices.ContainsFunc(slices.Concat(h.Argv, h.PreRun, h.SuccessCheck), mentions)
}
