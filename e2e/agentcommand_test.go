package e2e

import (
	"strings"
	"testing"

	"harness/e2e/rig"
)

func TestCommandTemplateDefaultUsesDirAndPassesThePromptsContent(t *testing.T) {
	r := stubRig(t, recorder, "opencode")
	r.Write("prompt.md", "hello world")
	r.Start("[harness.a]\nharness = \"opencode\"\nprompt_file = \"~/prompt.md\"\ntriggers = [\"manual\"]")
	wantArgv(t, runAndRecord(r, "a"), "opencode", "run", "--dir", r.State+"/work/a", "hello world")
}

func TestCommandTemplatePromptContentHandlesSpecialCharacters(t *testing.T) {
	const prompt = `hello 'world' with $vars and "quotes"`
	r := stubRig(t, recorder, "opencode")
	r.Start(agentJob("a", "opencode", prompt, `workdir = "~"`))
	wantArgv(t, runAndRecord(r, "a"), "opencode", "run", "--dir", r.Home, prompt)
}

func TestCommandTemplatePromptFileIsStillAvailable(t *testing.T) {
	r := stubRig(t, recorder)
	r.Start(agentJob("a", "command", "from the file\n", `argv = ["cat", "{{prompt_file}}"]`+"\nprompt_delivery = \"file\""))
	wantShown(t, r.OK("trigger", "a", "--wait"), "from the file")
}

// An empty argv falls back to no agent: the kind is always named.
func TestCommandTemplateEmptyCommandIsRefused(t *testing.T) {
	wantShown(t, checkFailure(t, agentJob("a", "command", "go", "argv = []")), "harness.toml:", "argv")
}

func TestCommandTemplatePiShapedCommandGetsWorkdirAndPrompt(t *testing.T) {
	r := stubRig(t, recorder, "pi")
	r.Write("my repo/README", "")
	r.Start(agentJob("a", "command", "implement the lock", `argv = ["pi", "run", "--cwd", "{{harness.workdir}}", "{{prompt}}"]`+"\nworkdir = \"~/my repo\""))
	wantArgv(t, runAndRecord(r, "a"), "pi", "run", "--cwd", r.Path("my repo"), "implement the lock")
}

func TestDocsAgentsExamplesRun(t *testing.T) {
	const prompt = "Fix the failing test."
	r := stubRig(t, recorder, "claude", "aider", "pi")
	r.PutOnPath("my-tool", strings.Replace(recorder, "probe", "probe stdin", 1))
	r.Write("src/shop/main.c", "")
	r.Start(documentedTOML(t, "agents.md"))
	wantArgv(t, runAndRecord(r, "triage"), "claude", "-p", "--output-format", "stream-json", "--verbose", "--max-turns", "30",
		"--allowedTools", "Bash(gh issue:*)", "--", "Label the issues that were opened since yesterday.")
	wantArgv(t, runAndRecord(r, "aider"), "aider", "--message", prompt, "--yes")
	wantArgv(t, runAndRecord(r, "pi-reader"), "pi", "--print", "--tools", "read,bash", prompt)
	file := r.State + "/jobs/aider-file/1.prompt"
	wantArgv(t, runAndRecord(r, "aider-file"), "aider", "--message-file", file, "--yes")
	wantArgv(t, runAndRecord(r, "tool"), "my-tool", "--cwd", r.Path("src/shop"))
	if stdin := r.Probes("calls", 1)[0].Stdin; stdin != prompt || r.Read(file) != prompt {
		t.Errorf("standard input was %q, and the file holds %q", stdin, r.Read(file))
	}
}

// loopRepository makes the repository of docs/loops.md.
func loopRepository(r *rig.Rig, check string) {
	r.Commit("src/app", "TASK.md", "Write the answer down.\n", "check", "#!/bin/sh\n"+check+"\n")
}

func TestCommandTemplateLoopGoesRoundUntilItsBound(t *testing.T) {
	r := stubRig(t, "#!/bin/sh\necho round >> rounds; exec probe await=\"$HOME/go\"", "opencode")
	loopRepository(r, "exit 1")
	r.Start(documentedTOML(t, "loops.md"))
	r.OK("trigger", "implement")
	r.WaitFile(r.WaitRun("implement", 1, "running").Worktree+"/rounds", "round")
	r.KillController()
	r.Write("go", "")
	if past := r.WaitRun("implement", 4, "skipped"); past.Reason != "max_iterations" {
		t.Errorf("the firing past the bound is %+v", past)
	}
	last := r.Runs("verify")[0]
	if last.RunID != 3 || last.Iteration != 3 || r.Read(last.Worktree+"/rounds") != "round\nround\nround\n" || r.Exists("src/app/rounds") {
		t.Errorf("the last verification is %+v", last)
	}
}
