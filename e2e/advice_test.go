package e2e

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"harness/e2e/rig"
)

func TestASecretThatAnyoneCouldGuessIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	hook := func(verify, secret string) {
		r.Write("hook.env", "SECRET="+secret+"\n")
		r.Save("[webhook.ci]\nverify = '" + verify + "'\nsecret = '${SECRET}'\nenv_file = '~/hook.env'\n")
	}
	for verify, secret := range map[string]string{
		"bearer": "x", "github": "1234567", "gitlab": "hunter2",
		"standard-webhooks": "whsec_" + base64.StdEncoding.EncodeToString([]byte("abc")),
	} {
		hook(verify, secret)
		wantSaid(t, r.Run("check"), 1, `harness.toml:3:1: webhook "ci": secret:`, "shorter than 8 bytes", "openssl rand")
	}
	hook("bearer", "12345678")
	wantSaid(t, r.Run("doctor"), 0, "webhook.ci is shorter than 16 bytes")

	r.Write("token", "x       \r\n")
	r.Save("[server]\nmetrics_listen = '127.0.0.1:0'\nmetrics_token_file = '~/token'\n")
	wantSaid(t, r.Run("check"), 1, "harness.toml:3:1:", "shorter than 8 bytes")
}

func TestTheAdvisedWayKeepsATitleOutOfTheScript(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.PutOnPath("tool", "#!/bin/sh\nprintf %s \"$1\" > got\n")
	r.Write("hook.env", "SECRET="+forgeSecret+"\n")
	config := func(argv string) string {
		return "[server]\nwebhook_listen = '127.0.0.1:0'\n[webhook.gh]\nverify = 'github'\nsecret = '${SECRET}'\nenv_file = '~/hook.env'\n" +
			"[harness.echo]\nharness = 'command'\ntriggers = ['webhook.gh']\nuntrusted_inline = true\n" +
			"prompt_template = '{{untrusted event.title}}'\n" + argv + "\n"
	}
	r.Save(config(`argv = ["sh", "-c", "echo '{{prompt}}'"]`))
	refusal := r.Run("check")
	wantSaid(t, refusal, 1, "harness.toml:12:1:", "would run as code")

	r.Start(config(regexp.MustCompile(`argv = \[.*?\]`).FindString(refusal.Stderr)))
	const title = "'; touch ran; ' $(touch ran) `touch ran`"
	payload := r.Write("pr.json", `{"action":"opened","pull_request":{"title":"`+title+`"}}`)
	r.Eventually("the delivery", func() bool {
		return r.Run("triggers", "send", "webhook.gh", payload, "--event-name", "pull_request").Code == 0
	})
	r.WaitRun("echo", 1, "success")
	if !strings.Contains(r.Read("got"), title) || r.Exists("ran") {
		t.Errorf("the tool got %q; the title ran: %v", r.Read("got"), r.Exists("ran"))
	}
}

// A command's default workdir is the home directory.
func TestNoExampleServesOrEditsTheHomeDirectory(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	examples := strings.Split(r.OK("config", "add", "--help")+r.OK("run", "--help"), "\n")
	tableOrCommand := regexp.MustCompile("(?m)^\\[harness\\..*(\n[^\\[`\n].*)*|^harness .*")
	pages, err := filepath.Glob(filepath.Join(rig.Root(), "docs/*.md"))
	r.Check(err)
	for _, page := range append(pages, filepath.Join(rig.Root(), "README.md")) {
		text, err := os.ReadFile(page)
		r.Check(err)
		examples = append(examples, tableOrCommand.FindAllString(string(text), -1)...)
	}
	servesOrEdits := regexp.MustCompile(`http\.server|tar\W+czf|"(aider|pi|my-agent|my-tool)"`)
	setsWorkdir := regexp.MustCompile(`workdir( = |=| )`)
	for _, example := range examples {
		if servesOrEdits.MatchString(example) && !setsWorkdir.MatchString(example) {
			t.Errorf("this has no workdir:\n%s", example)
		}
		if strings.Contains(example, "http.server") && !strings.Contains(example, "127.0.0.1") {
			t.Errorf("this serves on every interface:\n%s", example)
		}
	}
}
