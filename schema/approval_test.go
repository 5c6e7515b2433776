package schema

import "testing"

func TestAgentsThatNeverAskAreWarnedOfLikeAutoAccept(t *testing.T) {
	const forge = `[webhook.gh] | verify = "github" | secret = "${S}" | env_file = "e" | `
	agent := func(kind, args string) string { return `harness = "` + kind + `" | agent_args = [` + args + `]` }
	for keys, why := range map[string]string{
		agent("crush", ""):                                                         "crush does so by default",
		agent("opencode", ""):                                                      "opencode does so by default",
		agent("pi", ""):                                                            "pi does so by default",
		agent("pi", `"--tools", "read,bash"`):                                      "pi does so by default",
		agent("pi", `"-t", "read,grep,find,ls"`):                                   "",
		agent("pi", `"--no-tools"`):                                                "",
		agent("omp", ""):                                                           "omp does so by default",
		agent("omp", `"--approval-mode=write"`):                                    "omp does so by default",
		agent("omp", `"--approval-mode", "always-ask"`):                            "",
		agent("omp", `"--approval-mode=always-ask", "--auto-approve"`):             "omp does so by default",
		agent("claude-code", ""):                                                   "",
		agent("claude-code", `"--dangerously-skip-permissions"`):                   "--dangerously-skip-permissions in agent_args",
		agent("claude-code", `"--permission-mode=bypassPermissions"`):              "--permission-mode in agent_args",
		agent("claude-code", `"--permission-mode", "acceptEdits"`):                 "--permission-mode in agent_args",
		agent("claude-code", `"--permission-mode", "plan"`):                        "",
		agent("claude-code", `"--allowedTools", "Read", "Bash"`):                   "--allowedTools in agent_args",
		agent("claude-code", `"--allowed-tools=Bash(git diff:*),Edit"`):            "--allowed-tools in agent_args",
		agent("claude-code", `"--allowedTools", "Bash(*)"`):                        "--allowedTools in agent_args",
		agent("claude-code", `"--allowedTools", "Bash(gh pr view:*) Read"`):        "",
		agent("claude-code", `"--disallowedTools", "Bash"`):                        "",
		agent("claude-code", `"--settings", '{"permissions":{"allow":["Bash"]}}'`): "--settings in agent_args",
		agent("codex", ""):                                                         "",
		agent("codex", `"-s", "read-only"`):                                        "",
		agent("codex", `"-sworkspace-write"`):                                      "--sandbox in agent_args",
		agent("codex", `"--sandbox=danger-full-access"`):                           "--sandbox in agent_args",
		agent("codex", `"-c", 'sandbox_mode="workspace-write"'`):                   "--config in agent_args",
		agent("codex", `"--yolo"`):                                                 "--yolo in agent_args",
		agent("codex", `"--approve-for-me"`):                                       "--approve-for-me in agent_args",

		`harness = "command" | argv = ["/bin/claude", "--dangerously-skip-permissions", "{{prompt}}"]`: "in argv",
		`harness = "command" | argv = ["wrapper", "{{prompt}}"] | transcripts = "pi"`:                  "pi does so by default",
		`harness = "command" | argv = ["tool", "--yolo", "{{prompt}}"]`:                                "",
	} {
		t.Run(keys, func(t *testing.T) {
			open := forge + harnessTable("a", keys+` | prompt = "p" | triggers = ["webhook.gh"]`)
			config, problems := declared(t, open)
			if len(problems) > 0 {
				t.Fatal(problems)
			}
			_, warnings := CheckLinks(config)
			holds(t, warnings, choose(why == "", nil, []string{why}))

			config, _ = declared(t, open+`match.sender = ["al"]`)
			_, warnings = CheckLinks(config)
			holds(t, warnings, nil)
		})
	}
}
