package schema

// CanResume reports whether the kind's CLI can go on with an earlier conversation. `crush run` always begins a new one.
func (k Kind) CanResume() bool { return k.IsAgent() && k != "crush" }

// continueArg returns the word in agent_args that has the CLI take up the latest conversation of its directory, or "".
func (h *Harness) continueArg() string {
	args := agentArgs(h.AgentArgs)
	switch h.Kind {
	case "codex":
		return args.first("--last")
	case "crush":
		return args.first("--continue", "-C")
	}
	return args.first("--continue", "-c")
}

// ResumeArg returns the word in agent_args by which the operator chooses a conversation, or "".
func (h *Harness) ResumeArg() string {
	if arg := h.continueArg(); arg != "" {
		return arg
	}
	args := agentArgs(h.AgentArgs)
	if h.Kind == "codex" {
		return args.first("resume", "fork")
	}
	return args.first("--resume", "-r", "--session", "-s", "--session-id", "--fork")
}

func (d *decoder) checkConversation(h *Harness) {
	if !d.valid("harness", "conversation", "agent_args") {
		return
	}
	switch continues := h.Conversation == ConversationContinue; {
	case continues && !h.Kind.CanResume():
		d.fail("conversation", "%s cannot resume a conversation; remove conversation, or use another agent", h.Kind)
	case continues && h.ResumeArg() != "":
		d.fail("agent_args", "%s chooses a conversation, and so does the key conversation; remove %[1]s", h.ResumeArg())
	case continues && h.MaxParallel > 1 && h.GroupBy == nil && d.valid("group_by"):
		d.fail("conversation", "parallel runs cannot continue one conversation; add group_by, or remove max_parallel")
	case h.Worktree && h.continueArg() != "":
		fix := `remove it, and set conversation = "continue"`
		if !h.Kind.CanResume() {
			fix = "remove it, or worktree"
		}
		d.fail("agent_args", "%s finds no conversation in a new worktree; %s", h.continueArg(), fix)
	}
}
