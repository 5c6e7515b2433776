package e2e

import (
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"harness/e2e/rig"
)

func waitMetric(r *rig.Rig, series, want string) {
	r.Eventually(series+" to be "+want, func() bool { return r.Metric(series) == want })
}

// scrape gives the status 0 when nothing listens.
func scrape(r *rig.Rig, listener, path, token string) (int, string) {
	u, err := url.Parse(listener)
	r.Check(err)
	req, err := http.NewRequest(http.MethodGet, "http://"+u.Host+path, nil)
	r.Check(err)
	req.Close = true
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, ""
	}
	defer resp.Body.Close()
	page, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(page)
}

func TestMetricsFollowStatus(t *testing.T) {
	const config = gatedJob + `
[harness.web]
harness = "command"
argv = ["probe", "hang"]
enabled = true

[harness.broken]
harness = "command"
argv = ["probe", "exit=1"]
enabled = true
max_restarts = 2

[harness.yearly]
harness = "command"
argv = ["probe"]
schedule = "@yearly"
`
	r := startQueue(t, config)
	openGates(r, 1)
	for id := 1; id <= 3; id++ {
		fireJob(t, r, id, "")
	}
	for series, want := range map[string]string{
		`harness_harness_state{harness="web",state="running"}`:   "1",
		`harness_harness_state{harness="web",state="stopped"}`:   "0",
		`harness_harness_state{harness="broken",state="failed"}`: "1",
		`harness_restarts_total{harness="broken"}`:               "2",
		`harness_consecutive_failures{harness="broken"}`:         "3",
		`harness_runs_total{harness="job",outcome="success"}`:    "1",
		`harness_run_duration_seconds_count{harness="job"}`:      "1",
		`harness_queued_runs{harness="job"}`:                     "1",
		`harness_config_errors`:                                  "0",
	} {
		waitMetric(r, series, want)
	}
	next, err := strconv.ParseFloat(r.Metric(`harness_scheduled_next_run_timestamp{harness="yearly"}`), 64)
	if want := r.Get("yearly").NextRun.Unix(); err != nil || int64(next) != want {
		t.Errorf("the next run is at %v (%v), want %d", next, err, want)
	}
	for _, series := range []string{"harness_reconcile_duration_seconds_count", "go_goroutines"} {
		if value := r.Metric(series); value == "" || value == "0" {
			t.Errorf("%s is %q", series, value)
		}
	}

	r.Save(config + "tiemout = 3\ncolour = 4\n")
	waitMetric(r, "harness_config_errors", "2")
	r.Save(gatedJob)
	waitMetric(r, "harness_config_errors", "0")
	waitMetric(r, `harness_harness_state{harness="web",state="running"}`, "")

	_, page := r.API(http.MethodGet, "/metrics", "")
	manual := r.Read(rig.Root() + "/docs/metrics.md")
	for _, m := range regexp.MustCompile(`(?m)^# TYPE (harness_\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(manual, "`"+m[1]+"`") {
			t.Errorf("docs/metrics.md lacks %s", m[1])
		}
	}
}

func TestMetricsCountersStartAtZero(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(manualJob("job", "exit=1", "transcripts = 'claude-code'") + "[channel.off]\nurl = 'http://127.0.0.1:1/'\nenabled = false\n")
	r.WaitState("job", "idle")
	const failed = `harness_runs_total{harness="job",outcome="failed"}`
	for _, series := range []string{
		failed,
		`harness_run_duration_seconds_count{harness="job"}`,
		`harness_template_render_failures_total{harness="job",reason="unresolved"}`,
		`harness_model_call_errors_total{class="auth",harness="job"}`,
		`harness_tokens_total{harness="job",kind="output"}`,
		`harness_trigger_events_total{outcome="dropped",source="channel.off"}`,
	} {
		waitMetric(r, series, "0")
	}
	if up := r.Metric(`harness_trigger_source_up{source="channel.off"}`); up != "" {
		t.Errorf("a disabled source is up: %s", up)
	}
	r.OK("trigger", "job")
	waitMetric(r, failed, "1")
}

func TestMetricsFoldHarnessesPastTheCap(t *testing.T) {
	config := "[server]\nmetrics_max_harnesses = 2\n"
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		config += "[harness." + name + "]\nharness = 'command'\nargv = ['probe']\n"
	}
	r := startQueue(t, config)
	waitMetric(r, `harness_harness_state{harness="__other__",state="stopped"}`, "3")
	if _, page := r.API(http.MethodGet, "/metrics", ""); strings.Count(page, `state="stopped"} 1`) != 2 {
		t.Errorf("want two harnesses with a label of their own:\n%s", page)
	}
}

func TestMetricsListenerAndTokenFollowSaves(t *testing.T) {
	r := startQueue(t, gatedJob)
	if l := r.Daemon().Listeners; len(l) != 0 {
		t.Fatalf("a port is open though none is named: %+v", l)
	}
	const server = "[server]\nmetrics_listen = '127.0.0.1:0'\n"
	r.Save(server + gatedJob)
	listener := r.Listener("metrics")
	answers := func(path, token string, want int) {
		t.Helper()
		r.Eventually(path+" with token "+token+" to give "+strconv.Itoa(want), func() bool {
			status, page := scrape(r, listener, path, token)
			return status == want && strings.Contains(page, "harness_config_errors") == (want == http.StatusOK)
		})
	}
	answers("/metrics", "", http.StatusOK)
	answers("/v1/harnesses", "", http.StatusNotFound)

	r.Write("token", "\ufefffirst-token-value\r\n")
	r.Save(server + "metrics_token_file = '~/token'\n" + gatedJob)
	answers("/metrics", "", http.StatusUnauthorized)
	answers("/metrics", "first-token", http.StatusUnauthorized)
	answers("/metrics", "first-token-value", http.StatusOK)

	r.Write("token", "second-token-value")
	answers("/metrics", "first-token-value", http.StatusUnauthorized)
	r.OK("daemon", "restart")
	answers("/metrics", "second-token-value", http.StatusOK)

	r.Save(gatedJob)
	r.WaitDaemon("the listener to close", func(d rig.Daemon) bool { return len(d.Listeners) == 0 })
	answers("/metrics", "second-token-value", 0)
}
