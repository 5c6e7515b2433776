package schema

import (
	"slices"
	"strings"

	"harness/schema/internal/script"
	"harness/schema/template"
)

// markers renders each placeholder as a text that no argument can hold, whichever way it was spelt.
type markers struct{}

func marker(path string) string { return "\x00" + strings.ToUpper(path) + "\x00" }

func (markers) Value(path string) (string, bool) { return marker(path), true }
func (markers) Untrusted(string) string          { return "" }

// checkScripts keeps a prompt that may hold an outsider's text from being run as code. It goes by
// untrusted_inline and not by the template, since a template file is read again at each spawn.
func (d *decoder) checkScripts(h *Harness) {
	if !h.UntrustedInline {
		return
	}
	argv := make([]string, len(h.Argv))
	for i, arg := range h.Argv {
		t, _ := template.Parse(arg, template.InArgv) // checkTemplates reports the errors
		argv[i], _, _ = t.Render(markers{})          // every path has a value
	}
	holdsPrompt := func(text string) bool { return strings.Contains(text, marker("prompt")) }
	for _, s := range script.Find(argv) {
		var fault string
		switch {
		case slices.ContainsFunc(s.Text, holdsPrompt):
			fault = "{{prompt}} is part of the script that %.64q runs"
		case strings.Contains(s.File, marker("prompt_file")):
			fault = "{{prompt_file}} is the script that %.64q runs"
		case s.Stdin && h.PromptDelivery == DeliverStdin:
			fault = "the prompt is on the standard input of %.64q, which runs it as a script"
		default:
			continue
		}
		d.fail("argv", "argv: "+fault+", so with untrusted_inline an outsider's text would run as code; %s",
			s.Program, safeDelivery(s.Program))
		return
	}
}

func safeDelivery(program string) string {
	if strings.HasSuffix(program, "ssh") {
		return `ssh hands its arguments to a shell, so write argv = ["ssh", "HOST", "tool"] with prompt_delivery = "stdin"`
	}
	return `pass it to the script as an argument, as in argv = ["sh", "-c", 'tool "$1"', "sh", "{{prompt}}"], ` +
		`or set prompt_delivery = "file" and read $HARNESS_PROMPT_FILE`
}
