package schema

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"harness/schema/template"
)

// use is a required path, with the key whose template holds it.
type use struct{ key, path string }

// PromptText returns the text of a prompt file: its bytes, less a byte-order mark.
func PromptText(data []byte) string { return string(bytes.TrimPrefix(data, []byte("\uFEFF"))) }

// IsBlank reports whether a file holds nothing but blanks.
func IsBlank(data []byte) bool { return len(bytes.TrimLeft(data, "\uFEFF \t\r\n")) == 0 }

// PromptPlace says which paths the harness's prompt template may use.
func (h *Harness) PromptPlace() template.Place {
	return choose(h.UntrustedInline, template.InOptedInPrompt, template.InPrompt)
}

func (h *Harness) argvUses(path string) bool {
	return slices.ContainsFunc(h.Argv, func(arg string) bool {
		if !strings.Contains(arg, path) {
			return false
		}
		t, _ := template.Parse(arg, template.InArgv)
		return slices.ContainsFunc(t.Refs, func(r template.Ref) bool { return r.Path == path })
	})
}

func (d *decoder) checkTemplates(h *Harness) {
	d.parseArguments(h, "argv", h.Argv, template.InArgv)
	d.parseArguments(h, "pre_run", h.PreRun, template.InStep)
	d.parseArguments(h, "success_check", h.SuccessCheck, template.InStep)
	d.checkPrompt(h)
	slices.SortFunc(h.required, func(a, b use) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.path, b.path)) })
	h.required = slices.Clone(slices.Compact(h.required))
	if h.Kind == Command && d.valid("argv", "prompt_delivery") && d.valid(promptKeys...) {
		d.checkDelivery(h)
		d.checkScripts(h)
	}
	if d.valid("schedule", "triggers", "source") && d.ctx.Origin != Manifest {
		d.checkRequired(h)
	}
}

func (d *decoder) parseArguments(h *Harness, key string, argv []string, place template.Place) {
	if !d.set(key) {
		return
	}
	for i, arg := range argv[1:] {
		if strings.Contains(arg, "{{") {
			d.parse(h, key, arg, place, func(int) string { return fmt.Sprintf("%s[%d]", key, i+1) })
		}
	}
}

func (d *decoder) parse(h *Harness, key, text string, place template.Place, where func(line int) string) {
	t, errs := template.Parse(text, place)
	for _, err := range errs {
		d.fail(key, "%s: %s", where(err.Line), err.Cause)
	}
	for _, ref := range t.Refs {
		if ref.Required() {
			h.required = append(h.required, use{key, ref.Path})
		}
	}
}

func (d *decoder) checkPrompt(h *Harness) {
	var given []string
	for _, key := range promptKeys {
		if d.set(key) {
			given = append(given, key)
		}
	}
	if len(given) > 1 {
		d.fail(given[len(given)-1], "%s are mutually exclusive; keep one", strings.Join(given, " and "))
	}
	// If untrusted_inline is invalid, that error is enough: do not also report the placeholders that need it.
	place := choose(d.valid("untrusted_inline"), h.PromptPlace(), template.InOptedInPrompt)
	for _, key := range given {
		switch key {
		case "prompt_file":
			d.readPrompt(h, key, h.PromptFile)
		case "prompt_template":
			d.parse(h, key, h.PromptTemplate, place, func(line int) string {
				return choose(strings.Contains(h.PromptTemplate, "\n"), fmt.Sprintf("%s, its line %d", key, line), key)
			})
		case "prompt_template_file":
			d.parse(h, key, PromptText(d.readPrompt(h, key, h.PromptTemplateFile)), place, func(line int) string {
				return fmt.Sprintf("%s: %s:%d", key, h.PromptTemplateFile, line)
			})
		}
	}
}

func (d *decoder) readPrompt(h *Harness, key, path string) []byte {
	data, _ := d.read(key, path, false)
	if h.PromptDelivery != DeliverStdin && h.PromptDelivery != DeliverFile && bytes.IndexByte(data, 0) >= 0 {
		d.fail(key, "%s: %q holds a NUL byte, which no argument can carry; save it as UTF-8", key, path)
		return nil
	}
	return data
}

func (d *decoder) checkDelivery(h *Harness) {
	inArgv := h.argvUses("prompt")
	inFile := h.argvUses("prompt_file")
	switch {
	case !h.HasPrompt():
		if inArgv || inFile {
			d.fail("argv", "argv references {{%s}}, and the harness has no prompt; add %s", choose(inArgv, "prompt", "prompt_file"), promptSource)
		}
	case inFile && h.PromptDelivery != DeliverFile:
		d.fail("argv", `{{prompt_file}} is only for file delivery; set prompt_delivery = "file", or remove it from argv`)
	case inArgv && h.PromptDelivery != DeliverArgv:
		d.fail("argv", "{{prompt}} is only for argv delivery, and prompt_delivery is %q; remove one of the two", h.PromptDelivery)
	case !inArgv && (h.PromptDelivery == "" || h.PromptDelivery == DeliverArgv):
		d.fail("argv", `the prompt would be dropped, because nothing delivers it; put {{prompt}} in argv, or set prompt_delivery = "stdin" or "file"`)
	}
}

func (u use) needsEvent() bool { return strings.HasPrefix(u.path, "event.") || u.path == "run.source" }

func (u use) needsRecord() bool {
	return slices.Contains([]string{"run.id", "run.trigger", "run.source", "run.result_file", "run.result_help"}, u.path)
}

// checkRequired refuses required values that no run, or no scheduled run, has.
func (d *decoder) checkRequired(h *Harness) {
	for _, u := range h.required {
		switch {
		case u.path == "package.dir" && h.Source == "":
			d.fail(u.key, "%s: {{package.dir}} has no value, because the harness has no source; install it as a package, or write {{package.dir?}} for an empty argument", u.key)
		case h.Schedule != nil && u.needsEvent():
			d.fail(u.key, "%s: a scheduled firing has no {{%s}}, so each one would be skipped; write {{%[2]s?}}", u.key, u.path)
		case !h.IsJob() && u.needsRecord():
			d.fail(u.key, "%s: {{%s}} has no value, because the harness has no run records; add schedule or triggers, or write {{%[2]s?}}", u.key, u.path)
		}
	}
}
