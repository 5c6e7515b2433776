package schema

import (
	"strings"
	"testing"
)

func TestAdvicePointsOnlyWhereTheKeyWouldBeRight(t *testing.T) {
	const notify = `[notify.x] | url = "https://example.com" | `
	for _, c := range []struct {
		origin       Origin
		text, advice string
	}{
		{Global, `[server] | enabled = true`, "; remove it: the keys here are harness_d, webhook_listen, "},
		{Global, `[server] | max_parallel = 2`, "; it belongs under [harness.NAME] or [daemon]"},
		{Global, notify + `events = ["failed"]`, `; did you mean "on"?`},
		{Global, notify + `timeout = "5s"`, "; remove it: the keys here are argv, url, format, "},
		{Global, notify + `headers = { A = "b" }`, "; remove it: the keys here are argv, "},
		{Global, `[harness.x] | ` + command + `events = ["push"]`, "; it belongs under [webhook.NAME]"},
		{Global, `[harness.x] | ` + command + `output = "x.log"`, "; remove it"},
		{Global, `[harness.x] | ` + command + `log_max_size = true`, "; remove it"},
		{Global, `[harness.x] | ` + command + `[harness.x.health] | argv = ["a"] | restart = "no"`, "; it belongs under [harness.NAME]"},
		{Project, `[harness.x] | ` + command + `watch_config = false`, "; it belongs under [daemon] in the global file"},
		{Project, `[harness.x] | ` + command + `cron = "@daily"`, `; it is called "schedule", which is not allowed in a project`},
		{Global, `[web] | ` + command, "; its keys are those of [harness.web], so write that"},
		{Global, `[serve] | command = "x" | cwd = "y"`, "; its keys are those of [harness.serve], so write that"},
		{Global, `[program.web] | command = "x"`, "; its keys are those of [harness.web], so write that"},
		{Global, `[http] | webhook_listen = ":1"`, "; its keys are those of [server], so write that"},
		{DropIn, `[web]`, "; the tables are [harness.NAME], [webhook.NAME], [channel.NAME]"},
	} {
		_, problems := Decode(table(t, c.text), testContext(c.origin))
		if len(problems) != 1 || !strings.Contains(problems[0].Message, c.advice) {
			t.Errorf("%s: got %v, want %q", c.text, problems, c.advice)
		}
	}
}

func TestAMisspeltPlaceholderIsRefusedWhereNoneIsTaken(t *testing.T) {
	refuse(t, Global, map[string]refusal{
		"workdir": refused(command+`workdir = "~/w/{{event.nubmer}}"`, "workdir", "takes no template"),
		"args":    refused(generic+`args = ["{{ run.idd? }}"]`, "args", "takes no template"),
	})
	valid(t, Global, generic+`args = ["{{.Names}}", "{{user.name}}", "{{event}}"]`)
}

func TestTextThatLooksLikeAPlaceholderIsWarnedOf(t *testing.T) {
	for keys, want := range map[string]string{
		claude + `args = ["--add-dir", "{workdir}"]`:              `args: {workdir} is no placeholder, and is passed on as it is; the process starts in its workdir`,
		`harness = "command" | argv = ["tool", "--dir={cwd}"]`:    "is written {{harness.workdir}}",
		claude + `prompt_template = "Review {event.number}"`:      "is written {{event.number}}",
		command + `env = { RUN = "{run.id}" }`:                    "work only in a command's argv",
		claude + `prompt = "Review {{event.number}}"`:             "use prompt_template",
		generic + `args = ["-c", "echo ${workdir} {} {a,b} {x}"]`: "",
		claude + `prompt_template = "In {{harness.workdir}}"`:     "",
	} {
		doc, problems := Decode(table(t, "[harness.x] | "+keys), testContext(Global))
		var got []string
		for _, w := range doc.Warnings {
			got = append(got, w.Message)
		}
		if problems != nil || (want == "") != (got == nil) || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("%s: got %q and %v, want %q", keys, got, problems, want)
		}
	}
}
