package launch

import (
	"strconv"
	"time"

	"harness/schema"
	"harness/schema/result"
)

// context supplies the template context of one spawn, and nothing else.
type context struct {
	*Request
	prompt string
}

func (c *context) Value(path string) (string, bool) {
	h, value := c.Harness, ""
	switch path {
	case "harness.name":
		value = h.Name
	case "harness.workdir":
		value = c.dir()
	case "model":
		value = h.Model
	case "package.dir":
		value = c.PackageDir
	case "run.id", "run.trigger", "run.source", "run.result_file", "run.result_help":
		value = c.Run.value(path)
	case "run.started_at":
		value = c.Now.UTC().Format(time.RFC3339)
	case "run.date":
		value = c.date()
	case "prompt":
		return c.prompt, h.PromptDelivery == schema.DeliverArgv
	case "prompt_file":
		value = c.promptFile()
	case "event.file":
		value = c.EventFile
	default:
		if c.Event != nil {
			return c.Event.Value(path)
		}
	}
	return value, value != ""
}

func (c *context) Untrusted(path string) string {
	if c.Event == nil {
		return ""
	}
	return c.Event.Untrusted(path)
}

// date is that of the window, so that a late run still knows which day it is for.
func (c *context) date() string {
	t, zone := c.Now, c.Now.Location()
	if c.Run != nil && !c.Run.Window.IsZero() {
		t = c.Run.Window
	}
	if s := c.Harness.Schedule; s != nil {
		zone = s.Zone(zone)
	}
	return t.In(zone).Format(time.DateOnly)
}

func (r *Run) value(path string) string {
	switch {
	case r == nil:
		return ""
	case path == "run.id":
		return strconv.FormatInt(r.ID, 10)
	case path == "run.trigger":
		return r.Trigger
	case path == "run.result_file":
		return r.ResultFile
	case path == "run.result_help":
		return result.Help(r.ResultFile)
	default:
		return r.Source
	}
}

func (r *Request) promptFile() string {
	if r.Harness.PromptDelivery != schema.DeliverFile {
		return ""
	}
	return r.PromptFile
}
