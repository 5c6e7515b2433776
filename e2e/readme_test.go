package e2e

import (
	"strings"
	"testing"

	"harness/e2e/rig"
)

func TestReadmeQuickStart(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Save(rig.Examples(t, "README.md", "toml")[0])
	got := r.Exec(r.Program("sh", "-ec", rig.Examples(t, "README.md", "sh")[1]))
	if got.Code != 0 || !strings.Contains(got.Stdout, "digest 1 for 20") {
		t.Fatal(got)
	}
	r.WaitState("clock", "running")
	r.Eventually("the clock has printed", func() bool { return strings.Contains(r.OK("logs", "clock"), "UTC") })
}
