package schema

import (
	"strings"

	"harness/schema/event"
)

// need is a condition without which a key would do nothing.
type need struct {
	// reads lists the keys that decide it. While one of them is invalid the need is not checked, so that
	// one mistake gives one error.
	reads []string
	met   func(*Harness) bool
	// why follows the key's name in the error.
	why string
	// ofInstaller says that a package may leave it to the table of whoever installs it.
	ofInstaller bool
}

var promptKeys = []string{"prompt", "prompt_file", "prompt_template", "prompt_template_file"}

const promptSource = "a prompt source (prompt, prompt_file, prompt_template or prompt_template_file)"

func harnessKeys() []*Key {
	when := func(reads, why string, met func(*Harness) bool) *need {
		return &need{reads: strings.Fields(reads), met: met, why: why}
	}
	prompts := strings.Join(promptKeys, " ")
	agents := strings.Join(texts(AgentKinds...), ", ")
	isCommand := func(h *Harness) bool { return h.Kind == Command }
	notCommand := func(h *Harness) bool { return h.Kind != Command }
	notGeneric := func(h *Harness) bool { return h.Kind != Generic }

	prompted := when(prompts, "does nothing without "+promptSource+"; add one, or give a resident its flags in args", (*Harness).HasPrompt)
	agent := when("harness", "is for agent kinds, and generic runs sh; remove it", notGeneric)
	flag := []*need{when("harness", "is an adapter flag, and a command harness owns its argv; put the flag in argv", notCommand), agent, prompted}
	prompt := []*need{when("harness", `cannot be set on generic, which runs sh and has no prompt synthesis; use an agent kind (`+agents+`) or harness = "command"`, notGeneric)}
	job := when("schedule triggers", `is for jobs only; add schedule or triggers (triggers = ["manual"] will do), or remove it`, (*Harness).IsJob)
	resident := when("schedule triggers "+prompts, "is for residents only, and a prompt, schedule or triggers makes this a one-shot; remove it", func(h *Harness) bool { return !h.IsOneShot() })
	oneShot := when("schedule triggers "+prompts, `is for one-shots only; add a prompt, schedule or triggers, or remove it`, (*Harness).IsOneShot)
	oneShot.ofInstaller = true
	conversing := when("harness", "needs an agent kind, whose adapter can resume a conversation; remove it", func(h *Harness) bool { return h.Kind.IsAgent() })
	fired := when("triggers", "does nothing without events; add a webhook, channel or run to triggers, or remove it", (*Harness).takesEvents)
	observed := when("harness transcripts", "needs an agent's transcripts to go by; use an agent kind, or set transcripts on a command harness", func(h *Harness) bool { return h.Observed() != "" })
	restarts := when("restart schedule triggers "+prompts, `does nothing while restart is "no"; set restart = "on-failure", or remove it`, func(h *Harness) bool { return h.Restart != RestartNo })
	hours := when("operating_hours", "does nothing without operating_hours; add them, or remove it", func(h *Harness) bool { return h.Hours != nil })
	firable := when("harness "+prompts, `requires `+promptSource+` on an agent kind, or harness = "command"`, func(h *Harness) bool { return h.Kind == Command || h.HasPrompt() })

	return []*Key{
		{Group: "Process", Name: "harness", field: "Kind", Type: TypeString, Required: true, Process: true, reach: anywhere,
			Enum: texts(append([]Kind{Command, Generic}, AgentKinds...)...),
			Help: "What to run: `command` executes `argv`, `generic` runs `sh` with `args`, and the others run that agent's CLI."},
		{Name: "description", field: "Description", Type: TypeString, traits: mayBeEmpty, Help: "Free text."},
		{Name: "argv", field: "Argv", Type: TypeList, Process: true, reach: anywhere, traits: braces,
			needs: []*need{when("harness", `is only for harness = "command"; other kinds take args`, isCommand)},
			Help:  "The program and its arguments, executed with no shell. Elements after the first are templates. Required on `command`."},
		{Name: "args", field: "Args", Type: TypeList, Process: true, reach: anywhere, traits: mayBeEmpty,
			needs: []*need{
				when("harness", "is not for a command harness; put the program and its arguments in argv", notCommand),
				when("harness", "cannot be set with "+promptSource+"; an agent one-shot takes its flags in agent_args", func(h *Harness) bool { return !h.HasPrompt() || h.Kind == Generic })},
			Help: "Arguments for the executable of a `generic` or agent resident."},
		{Name: "workdir", field: "Workdir", Type: TypePath, Process: true,
			DefaultNote: "a project's root; else `work/NAME/` in the state directory for an agent one-shot, and home for the rest",
			Help:        "The directory in which the process starts, also exported as `PWD`."},
		{Name: "env", field: "Env", Type: TypeMap, Process: true, check: checkEnvName, Help: "Environment variables. They override `env_file`."},
		{Name: "env_file", field: "EnvFile", Type: TypePath, Process: true, Help: "A file of `KEY=VALUE` lines, read at each spawn. It overrides the daemon's environment."},
		{Name: "transcripts", field: "Transcripts", Type: TypeString, Enum: texts(AgentKinds...), reach: anywhere,
			needs: []*need{when("harness", `is only for harness = "command", because an adapter kind binds its own source; remove it`, isCommand)},
			Help:  "The agent that a `command` runs, so that its model calls, tokens and cost are observed."},
		{Name: "source", field: "Source", Type: TypeString, Process: true, check: checkPin,
			Help: "A package pin, `STABLE/NAME@SHA`, written by `harness package install`. The table's own keys override the package's."},

		{Group: "Prompt", Name: "prompt", field: "Prompt", Type: TypeText, Process: true, reach: anywhere, traits: braces, needs: prompt,
			Help: "The prompt, verbatim. Any one of the four prompt keys makes the harness a one-shot."},
		{Name: "prompt_file", field: "PromptFile", Type: TypePath, Process: true, reach: anywhere, needs: prompt, Help: "A file that holds the prompt, verbatim, read at each spawn."},
		{Name: "prompt_template", field: "PromptTemplate", Type: TypeText, Process: true, reach: anywhere, traits: braces, needs: prompt, Help: "The prompt as a template."},
		{Name: "prompt_template_file", field: "PromptTemplateFile", Type: TypePath, Process: true, reach: anywhere, needs: prompt, Help: "A file that holds the prompt as a template, read at each spawn."},
		{Name: "prompt_delivery", field: "PromptDelivery", Type: TypeString, Enum: texts(DeliverArgv, DeliverStdin, DeliverFile), Process: true, reach: anywhere,
			DefaultNote: "`argv` when an element has `{{prompt}}`",
			needs: []*need{
				when("harness", `is only for harness = "command", because an adapter passes the prompt itself; remove it`, isCommand),
				when(prompts, "does nothing without "+promptSource+"; add one, or remove it", (*Harness).HasPrompt)},
			Help: "How a `command` gets its prompt: through `{{prompt}}`, on standard input, or in a file named by `{{prompt_file}}` and `HARNESS_PROMPT_FILE`."},
		{Name: "untrusted_inline", field: "UntrustedInline", Type: TypeBool, Default: false, Process: true, reach: operatorOnly, traits: offAnywhere,
			needs: []*need{when(prompts, "does nothing without prompt_template or prompt_template_file; remove it", func(h *Harness) bool { return h.PromptTemplate != "" || h.PromptTemplateFile != "" })},
			Help:  "Let the prompt template use `{{untrusted PATH}}`, which puts text that outsiders wrote into the prompt."},

		{Group: "Agent", Name: "model", field: "Model", Type: TypeString, Process: true, reach: anywhere,
			needs: []*need{agent,
				when("harness argv", "is unused, because no argv element references {{model}}; add it to argv, or remove the key", func(h *Harness) bool { return h.Kind != Command || h.argvUses("model") }),
				when("harness "+prompts, prompted.why, func(h *Harness) bool { return h.Kind == Command || h.HasPrompt() })},
			Help: "The model of an agent one-shot, or the value of `{{model}}` in a command's `argv`."},
		{Name: "auto_accept", field: "AutoAccept", Type: TypeBool, Default: false, Process: true, reach: anywhere, needs: flag, Help: "Let an agent one-shot use its tools without asking."},
		{Name: "max_turns", field: "MaxTurns", Type: TypeInt, Default: int64(0), Process: true, reach: anywhere, needs: flag, Help: "The most turns of an agent one-shot, where its CLI has such a limit; 0 for none."},
		{Name: "quiet", field: "Quiet", Type: TypeBool, Default: true, Process: true, reach: anywhere, needs: flag, Help: "Hide an agent one-shot's progress display, where its CLI has one."},
		{Name: "agent_args", field: "AgentArgs", Type: TypeList, Process: true, reach: anywhere, traits: mayBeEmpty, needs: flag, Help: "Your own flags for an agent one-shot, placed before the prompt."},

		{Group: "Supervision", Name: "enabled", field: "Enabled", Type: TypeBool, DefaultNote: "`false`; `true` in a project", traits: offAnywhere,
			needs: []*need{when("", "cannot be true on a one-shot, which a schedule, triggers or a prompt makes this; remove it: a job is armed as soon as it is saved, and any other one-shot runs on `harness start`", resident.met)},
			Help:  "Whether a resident should be running."},
		{Name: "restart", field: "Restart", Type: TypeString, Enum: append(texts(RestartNo, RestartOnFailure, RestartAlways), unlessStopped),
			DefaultNote: "`always` for a resident, `no` for a one-shot or a scratchpad",
			Help:        "Which exits are followed by another start. `unless-stopped` is the same as `always`; a one-shot takes neither."},
		{Name: "restart_delay", field: "RestartDelay", Type: TypeDuration, Default: "0s", needs: []*need{restarts}, Help: "The wait before a restart."},
		{Name: "max_restarts", field: "MaxRestarts", Type: TypeInt, DefaultNote: "unlimited; 3 for a job", needs: []*need{restarts}, Help: "How many restarts in a row to try before giving up."},
		{Name: "stop_grace", field: "StopGrace", Type: TypeDuration, Default: "10s", Help: "The time from `stop_signal` to SIGKILL."},
		{Name: "stop_signal", field: "StopSignal", Type: TypeString, Enum: stopSignals(), Default: string(SignalTerm), Help: "The signal that asks the process to stop."},
		{Name: "stop_target", field: "StopTarget", Type: TypeString, Enum: texts(StopAll, StopMain), Default: string(StopAll),
			Help: "Who gets `stop_signal`: the whole tree, or only the first process, for a master that drains its own workers."},
		{Name: "max_memory", field: "MaxMemory", Type: TypeSize, Process: true, traits: positive, Help: "Kill the process and its descendants when together they use more memory than this."},
		{Name: "max_processes", field: "MaxProcesses", Type: TypeInt, Process: true, traits: positive, Help: "Kill the process and its descendants when there are more of them than this."},
		{Name: "on_change", field: "OnChange", Type: TypeString, Enum: texts(ChangeRestart, ChangeHold), needs: []*need{resident},
			DefaultNote: "`hold` for agent kinds, else `restart`",
			Help:        "Whether a running resident is restarted when an edit changes what it executes."},
		{Name: "after", field: "After", Type: TypeList, traits: mayBeEmpty | unordered, check: CheckName, needs: []*need{resident}, Help: "Residents that must be ready before this one starts."},
		{Name: "health", field: "Health", Type: TypeHealth, needs: []*need{resident}, Help: "A probe that decides when a resident is ready, and restarts it when it hangs."},

		{Group: "Firing", Name: "schedule", field: "Schedule", Type: TypeSchedule, reach: operatorOnly, needs: []*need{firable},
			Help: "Five cron fields, `@hourly` and its kin, or `@every DURATION`, with an optional `CRON_TZ=ZONE` in front. It makes the harness a job."},
		{Name: "triggers", field: "Triggers", Type: TypeList, reach: operatorOnly, traits: unordered, check: checkTrigger, needs: []*need{firable},
			Help: "What fires the job: `webhook.NAME`, `channel.NAME`, `run.NAME` (the end of another job) or `manual`."},
		{Name: "catch_up", field: "CatchUp", Type: TypeBool, Default: false,
			needs: []*need{when("schedule triggers", "needs a schedule or a channel trigger; add one, or remove it", func(h *Harness) bool { return h.Schedule != nil || h.firedBy(SectionChannel) })},
			Help:  "Run once for all missed windows, or after a channel's outage."},
		{Name: "match", field: "Match", Type: TypeFilter, check: event.CheckField, needs: []*need{fired}, Help: "Fire only on events that have a listed value for every one of these fields. In a value, `*` stands for any text."},
		{Name: "exclude", field: "Exclude", Type: TypeFilter, check: event.CheckField, needs: []*need{fired}, Help: "Never fire on an event that has a listed value for any of these fields."},

		{Group: "Runs", Name: "timeout", field: "Timeout", Type: TypeDuration, Default: "1h", needs: []*need{job}, Help: "Stop a run after this much time awake; 0 for no limit."},
		{Name: "stall_timeout", field: "StallTimeout", Type: TypeDuration, reach: operatorOnly, traits: positive, needs: []*need{job}, Help: "Stop a run that shows no output and no transcript activity for this long."},
		{Name: "interactive", field: "Interactive", Type: TypeBool, Default: false, needs: []*need{job}, Help: "Let a run wait for someone to attach and answer. Otherwise a question gets end-of-file, and no pager opens."},
		{Name: "on_overlap", field: "OnOverlap", Type: TypeString, Enum: texts(OverlapSkip, OverlapQueue, OverlapReplace), needs: []*need{job},
			DefaultNote: "`queue` with `triggers`, else `skip`", Help: "What a firing does while an earlier run is in flight."},
		{Name: "max_queue", field: "MaxQueue", Type: TypeInt, Default: int64(1000), traits: positive, needs: []*need{job}, Help: "The most runs that may wait."},
		{Name: "keep_runs", field: "KeepRuns", Type: TypeInt, Default: int64(100), traits: positive, needs: []*need{job}, Help: "How many finished runs to keep, with their files."},
		{Name: "max_parallel", field: "MaxParallel", Type: TypeInt, Default: int64(1), reach: operatorOnly, traits: positive, needs: []*need{job}, Help: "How many of the job's runs may be in flight at once."},
		{Name: "group_by", field: "GroupBy", Type: TypeList, reach: operatorOnly, traits: unordered, check: event.CheckField, needs: []*need{fired}, Help: "Event fields that form a group; `on_overlap` then applies within each group."},
		{Name: "max_iterations", field: "MaxIterations", Type: TypeInt, reach: operatorOnly, traits: positive,
			needs: []*need{when("triggers", `bounds a loop, and does nothing without a "run.NAME" trigger; move it to a member of the loop`, func(h *Harness) bool { return h.firedBy(sourceRun) })},
			Help:  "The most times that a loop of `run.NAME` triggers goes round. Every loop needs it on one member."},
		{Name: "worktree", field: "Worktree", Type: TypeBool, Default: false, reach: operatorOnly, needs: []*need{job}, Help: "Run in a fresh detached git worktree of `workdir`."},
		{Name: "worktree_at", field: "WorktreeAt", Type: TypeString, Enum: texts(AtHead, AtEvent), Default: string(AtHead), reach: operatorOnly,
			needs: []*need{when("worktree", "does nothing without worktree = true; add that, or remove it", func(h *Harness) bool { return h.Worktree })},
			Help:  "The worktree's commit: `HEAD` of `workdir`, or the event's `sha`."},

		{Group: "Results", Name: "pre_run", field: "PreRun", Type: TypeList, Process: true, reach: anywhere, traits: braces, needs: []*need{oneShot},
			Help: "A program to run first, such as an install step, written like `argv`. If it fails, so does the run."},
		{Name: "success_check", field: "SuccessCheck", Type: TypeList, Process: true, reach: anywhere, traits: braces, needs: []*need{oneShot},
			Help: "A program to run last, such as the tests, written like `argv`. If it fails, so does the run."},
		{Name: "on_denied", field: "OnDenied", Type: TypeString, Enum: texts(DeniedNeedsHuman, DeniedIgnore), Default: string(DeniedNeedsHuman), reach: anywhere,
			needs: []*need{oneShot, observed}, Help: "Whether a run in which the agent was denied a tool needs a human."},
		{Name: "approval", field: "Approval", Type: TypeString, Enum: texts(ApproveStart), reach: operatorOnly, needs: []*need{job},
			Help: "Have each run wait for `harness approve` before it starts."},
		{Name: "conversation", field: "Conversation", Type: TypeString, Enum: texts(ConversationFresh, ConversationContinue), Default: string(ConversationFresh), reach: operatorOnly,
			needs: []*need{job, conversing}, Help: "Whether each run resumes the conversation of the last one in its group."},

		{Group: "Spending", Name: "max_runs_per_day", field: "MaxRunsPerDay", Type: TypeInt, reach: operatorOnly, traits: positive, needs: []*need{job}, Help: "The most runs that start in a day; later ones wait in the queue."},
		{Name: "max_tokens", field: "MaxTokens", Type: TypeInt, reach: operatorOnly, traits: positive, needs: []*need{job, observed}, Help: "Stop a run that has used this many tokens."},
		{Name: "max_cost_usd", field: "MaxCostUSD", Type: TypeNumber, reach: operatorOnly, traits: positive, needs: []*need{job, observed}, Help: "Stop a run that has cost this much."},
		{Name: "daily_cost_usd", field: "DailyCostUSD", Type: TypeNumber, reach: operatorOnly, traits: positive, needs: []*need{observed}, Help: "The most that the harness may spend in a day."},
		{Name: "quota_group", field: "QuotaGroup", Type: TypeString, reach: operatorOnly, needs: []*need{job, observed}, Help: "Jobs with the same value wait together when one of them meets a usage limit."},

		{Group: "Operating hours", Name: "operating_hours", field: "Hours", Type: TypeHours, reach: operatorOnly,
			needs: []*need{
				when("", "cannot be set with schedule, which already says when to run; put the hours in the schedule", func(h *Harness) bool { return h.Schedule == nil }),
				when("triggers", "does nothing on a one-shot that is only started by hand; remove it", func(h *Harness) bool { return !h.IsOneShot() || h.takesEvents() })},
			Help: "When a resident may run or a job's events may start, as in `TZ=Europe/Berlin Mon-Fri 09:00-18:00`."},
		{Name: "hours_shutdown", field: "HoursShutdown", Type: TypeString, Enum: texts(ShutdownGraceful, ShutdownImmediate), Default: string(ShutdownGraceful), reach: operatorOnly,
			needs: []*need{hours, resident}, Help: "Whether a resident agent may finish what it is doing at closing time."},
		{Name: "hours_shutdown_timeout", field: "HoursShutdownTimeout", Type: TypeDuration, Default: "15m", reach: operatorOnly,
			needs: []*need{hours, resident, when("", `does nothing with hours_shutdown = "immediate"; remove it`, func(h *Harness) bool { return h.HoursShutdown != ShutdownImmediate })},
			Help:  "The longest that a graceful shutdown waits."},
	}
}

func healthKeys() []*Key {
	return []*Key{
		{Name: "argv", field: "Argv", Type: TypeList, Help: "A program, run with the harness's workdir and environment. Exit code 0 means healthy. Set this or `url`."},
		{Name: "url", field: "URL", Type: TypeString, check: checkHealthURL, Help: "An address to GET. A status from 200 to 399 means healthy."},
		{Name: "interval", field: "Interval", Type: TypeDuration, Default: "10s", traits: positive, Help: "The time between probes."},
		{Name: "timeout", field: "Timeout", Type: TypeDuration, Default: "5s", traits: positive, Help: "A probe that takes longer has failed."},
		{Name: "failures", field: "Failures", Type: TypeInt, Default: int64(3), traits: positive, Help: "How many failures in a row restart the process."},
		{Name: "grace", field: "Grace", Type: TypeDuration, Default: "30s", Help: "Failures this soon after a start, or after the machine wakes, are not counted."},
	}
}

// stopSignals lists each name with its SIG, as systemd has it, and without, as supervisord does.
func stopSignals() []string {
	short := []string{"TERM", "INT", "QUIT", "HUP", "USR1", "USR2", "WINCH", "KILL"}
	var names []string
	for _, name := range short {
		names = append(names, signalPrefix+name)
	}
	return append(names, short...)
}
