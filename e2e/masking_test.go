package e2e

import (
	"encoding/base64"
	"strings"
	"testing"

	"harness/e2e/rig"
)

func TestKnownSecretsAreMaskedWhereverTheyPrint(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const token = "tok/en+of-an0ther"
	basic := base64.StdEncoding.EncodeToString([]byte("me:" + token))
	r.Write("other.env", "API_TOKEN="+token+"\n")
	r.Write("print.sh", "#!/bin/sh\necho \"$@\"\necho plain "+token+" base64 "+basic+" url tok%2Fen%2Bof-an0ther\nprintf 'a\\342\\200\\256b\\n'")
	const owner = `
[harness.owner]
harness = "command"
argv = ["true"]
env_file = "~/other.env"
`
	config := owner + `
[harness.print]
harness = "command"
description = "uses ` + token + `"
argv = ["~/print.sh", "--password=argv-passw0rd", "--token", "pin42", "` + token + `"]
triggers = ["manual"]

[harness.missing]
harness = "command"
argv = ["/no/` + token + `"]
triggers = ["manual"]
`
	r.Start(config)
	r.OK("trigger", "print", "--wait")
	wantLogs(t, r, "--password=[REDACTED] --token pin42 [REDACTED]\nplain [REDACTED] base64 bWU6[REDACTED] url [REDACTED]\nab\n", "print")
	r.OK("trigger", "missing")
	r.WaitFile(r.State+"/logs/missing.log", "cannot start")

	wantMasked := func(what, text string) {
		t.Helper()
		if !strings.Contains(text, "[REDACTED]") {
			t.Errorf("nothing is masked in %s:\n%s", what, text)
		}
		for _, secret := range []string{"an0ther", "passw0rd", "pin42", "unquotedsecret"} {
			if strings.Contains(text, secret) {
				t.Errorf("%s shows %s:\n%s", what, secret, text)
			}
		}
	}
	run := func(args ...string) {
		t.Helper()
		got := r.Run(args...)
		wantMasked(strings.Join(args, " "), got.Stdout+got.Stderr)
	}
	run("describe", "print")
	run("describe", "missing", "--json")
	run("render", "print")
	run("logs", "missing")
	run("list", "--json")
	run("diff", "--as", r.Config, r.Write("next.toml", strings.Replace(config, "passw0rd", "passw0rd2", 1)))
	_, reply := r.API("GET", "/v1/runs?limit=argv-passw0rd", "")
	wantMasked("an error of the API", reply)

	r.Save(config + `timeout = "` + token + `"` + "\n[harness.bare]\nenv = { TOKEN = unquotedsecret }\n")
	run("reload")
	run("check")
	r.Eventually("both errors to be logged", func() bool { return strings.Count(r.DaemonLog(), "config error") >= 2 })
	wantMasked("the daemon's log", r.DaemonLog())
}

func TestAScreenDoesNotReorderText(t *testing.T) {
	t.Parallel()
	r := startedWith(t, residentTable("app", "", "sh", "-c", `printf '\033[?1049h\033[2;2Hleft\342\200\256right'; exec probe hang`))
	var screen string
	r.Eventually("the screen to be drawn", func() bool {
		_, screen = r.API("GET", "/v1/harnesses/app/screen", "")
		return strings.Contains(screen, "right")
	})
	if !strings.Contains(screen, "leftright") {
		t.Errorf("the screen is %q", screen)
	}
}
