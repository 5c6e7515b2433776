package schema

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"harness/schema/envfile"
)

// DecodeHarness validates a harness of any origin. It takes values as TOML or JSON decodes them, and
// returns the harness or all that is wrong with it.
func DecodeHarness(name string, t Table, ctx Context) (*Harness, []Problem) {
	d := &decoder{ctx: &ctx, path: []string{string(SectionHarness), name}, table: t}
	d.checkName()
	h := d.harness(name)
	if len(d.problems) > 0 {
		return nil, d.problems
	}
	return h, nil
}

// Draft makes what it can of an unfinished definition, so that a form can ask
// which keys apply and what their defaults are. It reads no file.
func Draft(t Table, ctx Context) *Harness {
	ctx.ReadFile = nil
	d := &decoder{ctx: &ctx, path: []string{string(SectionHarness)}, table: t}
	return d.harness("NAME")
}

func (d *decoder) checkName() {
	if err := CheckName(d.path[1]); err != nil {
		d.problems = append(d.problems, problem(d.path, nil, err.Error()))
	}
}

func (d *decoder) harness(name string) *Harness {
	h := &Harness{}
	d.inherit()
	d.fill(SectionHarness, h)
	h.Name = name
	d.applyDefaults(h)
	d.checkNeeds(h)
	d.checkProcess(h)
	d.checkTemplates(h)
	d.checkFiring(h)
	if d.ctx.Origin == Project && d.ctx.Project != "" {
		h.Name = d.ctx.Project + "/" + name
		for i := range h.After {
			h.After[i] = d.ctx.Project + "/" + h.After[i]
		}
	}
	return h
}

// applyDefaults sets the defaults that depend on other keys.
func (d *decoder) applyDefaults(h *Harness) {
	resident := !h.IsOneShot()
	if !d.has("enabled") {
		h.Enabled = resident && d.ctx.Origin == Project
	}
	if h.Restart == unlessStopped {
		h.Restart = RestartAlways
	}
	h.StopSignal = Signal(signalPrefix + strings.TrimPrefix(string(h.StopSignal), signalPrefix))
	if h.Restart == "" {
		h.Restart = choose(resident && d.ctx.Origin != Scratchpad, RestartAlways, RestartNo)
	}
	if !d.has("max_restarts") {
		h.MaxRestarts = choose(h.IsJob(), 3, Unlimited)
	}
	if h.OnChange == "" {
		h.OnChange = choose(h.Kind.IsAgent(), ChangeHold, ChangeRestart)
	}
	if h.OnOverlap == "" {
		h.OnOverlap = choose(len(h.Triggers) > 0, OverlapQueue, OverlapSkip)
	}
	if !h.IsJob() {
		h.Timeout = 0
	}
	if h.PromptDelivery == "" && h.HasPrompt() && h.argvUses("prompt") {
		h.PromptDelivery = DeliverArgv
	}
	switch {
	case h.Workdir != "":
	case d.ctx.Origin == Project:
		h.Workdir = d.ctx.Dir
	case h.Kind.IsAgent() && !resident:
		h.Workdir = filepath.Join(d.ctx.WorkRoot, h.Name)
	default:
		h.Workdir = d.ctx.Home
	}
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

// checkNeeds refuses the keys that would do nothing.
func (d *decoder) checkNeeds(h *Harness) {
	for _, k := range Keys(SectionHarness) {
		if k.needs == nil || !d.set(k.Name) || k.is(offAnywhere) && d.table[k.Name] == false {
			continue
		}
		for _, n := range k.needs {
			if !n.met(h) && (!n.ofInstaller || d.ctx.Origin != Manifest) {
				if d.valid(n.reads...) {
					d.fail(k.Name, "%s %s", k.Name, n.why)
				}
				break
			}
		}
	}
}

func (d *decoder) checkProcess(h *Harness) {
	if h.Kind == Command && !d.has("argv") && d.valid("argv", "args") {
		d.fail("argv", `a command harness needs argv; add argv = ["program", "argument"]`)
	}
	if d.set("argv") {
		d.program("argv", h.Argv)
	}
	d.program("pre_run", h.PreRun)
	d.program("success_check", h.SuccessCheck)
	if d.set("max_memory") && h.MaxMemory < 1<<20 {
		d.fail("max_memory", `max_memory is %d bytes, in which nothing can run; give it a unit, as in "512MiB"`, h.MaxMemory)
	}
	if h.IsOneShot() && h.Restart == RestartAlways {
		d.fail("restart", `restart = %q cannot be set on a one-shot, which would run without end; use "on-failure" or "no"`, d.table["restart"])
	}
	if !d.set("env_file") {
		return
	}
	if data, ok := d.read("env_file", h.EnvFile, true); ok {
		_, err := envfile.Parse(data)
		if fault, ok := errors.AsType[*envfile.Error](err); ok {
			d.fail("env_file", "env_file: %s:%d: %s", h.EnvFile, fault.Line, fault.Cause)
		}
	}
}

func (d *decoder) checkFiring(h *Harness) {
	if h.Worktree && d.valid("worktree", "workdir") && !d.has("workdir") {
		d.fail("worktree", "worktree needs a repository to start from; set workdir to its checkout")
	}
	d.checkConversation(h)
	if !d.valid("triggers") {
		return
	}
	if h.WorktreeAt == AtEvent && d.valid("worktree_at") && !h.firedBy(SectionWebhook) {
		d.fail("worktree_at", `worktree_at = "event" needs an event with a sha; add a forge's webhook to triggers, or remove it`)
	}
	d.checkFilters(h)
}

func (d *decoder) health(key string) *Health {
	table, ok := d.table[key].(Table)
	if !ok {
		d.fail(key, "%s: %v", key, wrongType(d.table[key], `a table, as in { argv = ["probe"] } or { url = "http://127.0.0.1:8080/health" }`))
		return nil
	}
	health := &Health{}
	inner := &decoder{ctx: d.ctx, path: append(slices.Clip(d.path), key), table: table}
	inner.fill(SectionHealth, health)
	inner.program("argv", health.Argv)
	switch {
	case inner.has("argv") && inner.has("url"):
		inner.fail("url", "url cannot be set with argv; keep one of them")
	case !inner.has("argv") && !inner.has("url") && inner.valid("argv", "url"):
		inner.fail("argv", `argv or url is missing; add argv = ["probe"], or url = "http://127.0.0.1:8080/health"`)
	}
	d.problems = append(d.problems, inner.problems...)
	return health
}

func checkHealthURL(s string) error {
	u, err := parseWebURL(s)
	if err == nil && (u.User != nil || strings.Contains(s, "${")) {
		return errors.New("it takes no credentials and no variables; for those, use argv with a program such as curl")
	}
	return err
}
