package cli

import (
	"encoding/json"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/spec"
)

// printChanges shows changed tables and keys, for diff, up and down.
func (a *app) printChanges(out *text.Printer, changes []api.TableChange) {
	marks := map[string]text.Span{spec.Added: text.Good.Of("+"), spec.Changed: text.Warn.Of("~"), spec.Removed: text.Bad.Of("-")}
	for _, c := range changes {
		var where string
		if c.File != "" {
			where = "  " + a.places.Short(c.File)
		}
		if c.Waiting {
			where += ", waiting for `harness up`"
		}
		out.Printf("%v %v%v\n", marks[c.Change], text.Bold.Of("["+c.Table+"]"), text.Dim.Of(where))
		for _, k := range c.Keys {
			if k.Old != nil {
				out.Printf("    %v\n", text.Bad.Of("- "+text.Escaped(k.Key)+" = "+literal(k.Old)))
			}
			if k.New != nil {
				out.Printf("    %v\n", text.Good.Of("+ "+text.Escaped(k.Key)+" = "+literal(k.New)))
			}
		}
	}
}

func literal(raw json.RawMessage) string {
	var value any
	if json.Unmarshal(raw, &value) != nil {
		return string(raw)
	}
	return text.Escaped(text.Literal(value))
}
