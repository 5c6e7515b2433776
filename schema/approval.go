package schema

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// unaskedTools says why a harness's agent may run commands or change files without asking, and
// which key is the cause. It returns "" if nothing in the definition says so.
func (h *Harness) unaskedTools() (key, why string) {
	if h.AutoAccept {
		return "auto_accept", "auto_accept"
	}
	kind := h.Observed()
	key, args := "agent_args", agentArgs(h.AgentArgs)
	if h.Kind == Command && len(h.Argv) > 0 {
		key, args = "argv", h.Argv[1:]
		if kind == "" {
			kind = Kind(filepath.Base(h.Argv[0]))
		}
	}
	var flag string
	switch kind {
	case "claude-code", "claude":
		flag = args.claudeGrant()
	case "codex":
		flag = args.codexGrant()
	case "crush", "opencode", "pi", "omp":
		if !args.restrain(kind) {
			return "harness", string(kind) + " does so by default"
		}
	}
	if flag == "" {
		return "", ""
	}
	return key, flag + " in " + key
}

// agentArgs are the arguments that the operator gives an agent's CLI.
type agentArgs []string

// first returns the first of the flags that is given, or "".
func (args agentArgs) first(flags ...string) string {
	for _, arg := range args {
		if name, _, _ := strings.Cut(arg, "="); slices.Contains(flags, name) {
			return name
		}
	}
	return ""
}

// values returns what follows each of the flags, up to the next option, with blanks between.
func (args agentArgs) values(flags ...string) string {
	var values []string
	following := false
	for _, arg := range args {
		if !strings.HasPrefix(arg, "-") {
			if following {
				values = append(values, arg)
			}
			continue
		}
		following = slices.Contains(flags, arg)
		for _, flag := range flags {
			// A short flag's value may follow it directly.
			if rest, ok := strings.CutPrefix(arg, flag); ok && (strings.HasPrefix(rest, "=") || len(flag) == 2) {
				values = append(values, strings.TrimPrefix(rest, "="))
			}
		}
	}
	return strings.Join(values, " ")
}

// scopedTool matches a rule of claude's that allows only some uses of a tool, such as Bash(gh pr view:*).
var scopedTool = regexp.MustCompile(`\w+\([^)]*\w[^)]*\)`)

// onlyRead reports whether a list of tools has none that runs commands or changes files.
func onlyRead(tools string) bool {
	readers := []string{"read", "grep", "glob", "find", "ls"}
	for _, tool := range strings.Fields(strings.ReplaceAll(strings.ToLower(tools), ",", " ")) {
		if name, _, _ := strings.Cut(tool, "("); !slices.Contains(readers, name) {
			return false
		}
	}
	return true
}

func containsAny(text string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

func (args agentArgs) claudeGrant() string {
	modes := []string{"bypassPermissions", "acceptEdits", "auto"}
	switch {
	case containsAny(args.values("--permission-mode"), modes...):
		return "--permission-mode"
	case !onlyRead(scopedTool.ReplaceAllString(args.values("--allowedTools", "--allowed-tools"), "")):
		return args.first("--allowedTools", "--allowed-tools")
	case containsAny(args.values("--settings"), `"allow"`, `"bypassPermissions"`, `"acceptEdits"`):
		return "--settings"
	}
	return args.first("--dangerously-skip-permissions")
}

func (args agentArgs) codexGrant() string {
	modes := []string{"workspace-write", "danger-full-access"}
	switch {
	case containsAny(args.values("--sandbox", "-s"), modes...):
		return "--sandbox"
	case containsAny(args.values("--config", "-c"), modes...):
		return "--config"
	}
	return args.first("--dangerously-bypass-approvals-and-sandbox", "--yolo", "--approve-for-me", "--full-auto")
}

// restrain reports whether the arguments keep a CLI that never asks by default from running commands and changing files.
func (args agentArgs) restrain(kind Kind) bool {
	tools := args.values("--tools", "-t")
	switch {
	case kind != "pi" && kind != "omp":
		return false
	case kind == "omp" && args.values("--approval-mode") == "always-ask" && args.first("--auto-approve", "--yolo") == "":
		return true
	case tools != "":
		return onlyRead(tools)
	}
	return args.first("--no-tools", "-nt", "--no-builtin-tools", "-nbt") != ""
}
