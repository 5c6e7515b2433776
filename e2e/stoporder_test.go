package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"harness/e2e/rig"
)

func TestDependentsStopFirst(t *testing.T) {
	t.Parallel()
	stack := ""
	for name, after := range map[string]string{"db": "", "api": `after = ["db"]`, "web": `after = ["api"]`} {
		script := fmt.Sprintf(`trap 'echo %[1]s >> ~/order; sleep 0.1; echo %[1]s >> ~/order; exit' TERM; : > ~/%[1]s; while :; do sleep 1 & wait; done`, name)
		stack += residentTable(name, after, "sh", "-c", script)
	}
	const all = "web web api api db db"
	for name, c := range map[string]struct {
		stop []string
		want string
	}{
		"down":             {[]string{"down"}, all},
		"daemon stop":      {[]string{"daemon", "stop"}, all},
		"stop of them all": {[]string{"stop", "db", "api", "web"}, all},
		"stop of one":      {[]string{"stop", "db"}, "db db"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startedWith(t)
			r.Write("shop/harness.toml", stack)
			r.Dir = r.Path("shop")
			r.OK("up")
			for _, up := range []string{"db", "api", "web"} {
				r.WaitFile(up, "")
			}
			r.OK(c.stop...)
			if got := strings.Join(linesOf(r, "order"), " "); got != c.want {
				t.Errorf("they stopped in the order %s", got)
			}
		})
	}
}

func TestHealthURL(t *testing.T) {
	t.Parallel()
	var status atomic.Int64
	status.Store(http.StatusServiceUnavailable)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) }))
	defer server.Close()
	health := fmt.Sprintf(`health = { url = %q, interval = "50ms", failures = 2, grace = "1h" }`, server.URL)
	r := startedWith(t, residentTable("web", health, "probe", "hang"))
	r.Wait("web", "the answer", func(h rig.Harness) bool { return h.State == "starting" && strings.Contains(h.Note, "503") })
	status.Store(http.StatusNoContent)
	r.WaitState("web", "running")
	r.Run("doctor")
	status.Store(http.StatusNotFound)
	r.Wait("web", "a restart", func(h rig.Harness) bool { return h.Restarts == 1 && strings.Contains(h.LastExit.Error, "404") })
}
