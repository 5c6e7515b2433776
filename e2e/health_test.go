package e2e

import (
	"os"
	"strings"
	"testing"

	"harness/e2e/rig"
)

func TestRecipeDevStack(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("shop/harness.toml", rig.Examples(t, "docs/dev-stack.md", "toml")[0])
	for _, name := range []string{"db", "api", "web"} {
		r.Write("shop/dev/"+name, "#!/bin/sh\nexec probe hang\n")
		r.Write("shop/dev/"+name+"-ready", "#!/bin/sh\ntest -e "+name+".ready\n")
	}
	r.Start("")
	r.Dir = r.Path("shop")
	r.OK("up")
	waitsFor := func(name, dependency string) {
		t.Helper()
		if h := r.Get("shop/" + name); h.PID != 0 || h.Condition("Ready").Reason != "waiting_for_dependency" || !strings.Contains(h.Note, dependency) {
			t.Fatalf("%s does not wait for %s: %+v", name, dependency, h)
		}
	}
	waitsFor("api", "db")
	r.KillController()
	waitsFor("api", "db")
	r.Write("shop/db.ready", "")
	r.Wait("shop/api", "spawned", func(h rig.Harness) bool { return h.PID != 0 })
	waitsFor("web", "api")
	r.Write("shop/api.ready", "")
	web := r.WaitState("shop/web", "running").PID

	r.KillController()
	r.Check(os.Remove(r.Path("shop/db.ready")))
	r.OK("restart", "db")
	if db, api := r.Get("shop/db"), r.Get("shop/api"); db.State != "starting" || api.State != "running" || r.Get("shop/web").PID != web {
		t.Errorf("a restart of db cascaded: %+v", r.List())
	}
	r.OK("down")
	if list := r.List(); len(list) != 0 || rig.Alive(web) {
		t.Errorf("down left %+v", list)
	}
}

func TestHealthRestartsAProcessWhoseCheckHangs(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("well", "")
	r.Start(`
[harness.server]
harness = "command"
argv = ["probe", "hang"]
enabled = true
health = { argv = ["probe", "await=well"], interval = "50ms", timeout = "1s", failures = 2 }`)
	first := r.WaitState("server", "running").PID
	r.Check(os.Remove(r.Path("well")))
	r.Wait("server", "failing its check", func(h rig.Harness) bool { return h.PID != first || strings.Contains(h.Note, "no answer") })
	r.KillController()
	r.Wait("server", "restarted", func(h rig.Harness) bool { return h.PID != first && h.PID != 0 })
	r.Write("well", "")
	if h := r.WaitState("server", "running"); h.Restarts == 0 || rig.Alive(first) || !strings.Contains(r.DaemonLog(), "reason=unhealthy") {
		t.Errorf("after the restart: %+v", h)
	}
}
