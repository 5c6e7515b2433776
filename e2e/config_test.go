package e2e

import (
	"strings"
	"testing"

	"harness/e2e/rig"
)

func TestDocsEditingExampleWorks(t *testing.T) {
	t.Parallel()
	const page = "docs/editing.md"
	r, files := rig.New(t), rig.Examples(t, page, "toml")
	r.Save(files[0])
	if res := r.Exec(r.Program("sh", "-ec", rig.Examples(t, page, "sh")[0])); res.Code != 0 || !strings.HasSuffix(res.Stdout, "\n8080\n") {
		t.Errorf("the commands gave %v", res)
	}
	if got := r.Read(r.Config); got != files[1] {
		t.Errorf("the file is:\n%s", got)
	}
}
