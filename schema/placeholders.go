package schema

import (
	"maps"
	"slices"

	"harness/schema/template"
)

// placeholderWarnings lists text that looks like a placeholder and reaches the process as it is.
// It is no error, because a script or a prompt may mean those braces.
func (h *Harness) placeholderWarnings() (found []Problem) {
	look := func(key string, values ...string) {
		for _, value := range values {
			if text, path := template.FindForeign(value); text != "" {
				found = append(found, h.warning(key, "%s: %s is no placeholder, and is passed on as it is; %s", key, text, adviceOnPlaceholder(key, path)).Problem)
				return
			}
		}
	}
	look("argv", h.Argv...)
	look("args", h.Args...)
	look("agent_args", h.AgentArgs...)
	look("workdir", h.Workdir)
	look("prompt_template", h.PromptTemplate)
	if len(h.Env) > 0 {
		look("env", slices.Sorted(maps.Values(h.Env))...)
	}
	if path, ok := template.Find(h.Prompt); ok {
		found = append(found, h.warning("prompt", "prompt is verbatim, so {{%s}} stays as it is; to have it filled in, use prompt_template", path).Problem)
	}
	return found
}

func adviceOnPlaceholder(key, path string) string {
	switch {
	case key == "argv" || key == "prompt_template":
		return "the placeholder is written {{" + path + "}}"
	case path == "harness.workdir" && key != "workdir":
		return `the process starts in its workdir, so write "." or the full path`
	default:
		return "placeholders work only in a command's argv, prompt_template and prompt_template_file"
	}
}
