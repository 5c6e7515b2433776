package form

import (
	"os"
	"path/filepath"
	"testing"

	"harness/cmd/harness/internal/places"
	"harness/schema"
	"harness/status"
)

func TestEveryKeyIsOfferedForSomeHarness(t *testing.T) {
	dir := t.TempDir()
	p := places.Places{Home: dir, Config: filepath.Join(dir, "harness.toml"), State: status.Dir(dir)}
	tables := map[string]string{
		"plain":   "harness = 'generic'",
		"probed":  "harness = 'command'\nargv = ['x']\nhealth = { argv = ['x'] }\noperating_hours = '09:00-17:00'",
		"script":  "harness = 'command'\nargv = ['x']\nprompt = 'x'\nschedule = '@daily'",
		"agent":   "harness = 'claude-code'\nprompt_template = 'x'\ntriggers = ['run.script']\nworkdir = '~'\nworktree = true\nretries = 1",
		"session": "harness = 'claude-code'",
	}
	var config string
	for name, keys := range tables {
		config += "[harness." + name + "]\n" + keys + "\n"
	}
	if err := os.WriteFile(p.Config, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	offered := map[string]bool{}
	for name := range tables {
		f, err := Open(p, name)
		if err != nil {
			t.Fatal(err)
		}
		for _, field := range f.shown {
			offered[field.label()] = true
			offered[field.path[0]] = true
		}
	}
	for section, prefix := range map[schema.Section]string{schema.SectionHarness: "", schema.SectionHealth: "health."} {
		for _, k := range schema.Keys(section) {
			if !offered[prefix+k.Name] {
				t.Errorf("no form offers %s", prefix+k.Name)
			}
		}
	}
}
