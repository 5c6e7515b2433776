package main

import (
	"fmt"
	"strings"
	"time"
)

// Each delivery fires all of reviewJobs. Half of them leave a result file, and no two runs of a job say the same.
const (
	reviewJobs      = 10
	reviewsPerJob   = 100
	oldRecordsOfJob = 990
)

const reviewConfig = `[server]
webhook_listen = "127.0.0.1:0"

[webhook.ci]
verify = "github"
secret = "${HOOK_SECRET}"
env_file = %q
`

func reviewTables() string {
	scripts := []string{
		`seq -f "ok   shop/pkg%g 0.2s" 30; echo "$HARNESS_RUN_ID tests pass"; [ "$HARNESS_RUN_ID" != 50 ]`,
		`echo "{\"verdict\": \"ok\", \"summary\": \"Review $HARNESS_RUN_ID: $(seq -s ' ' 300)\"}" > "$HARNESS_RESULT_FILE"`,
	}
	var b strings.Builder
	for i := range reviewJobs {
		argv := toJSON([]string{"sh", "-c", scripts[i%len(scripts)]})
		fmt.Fprintf(&b, "[harness.review%d]\nharness = \"command\"\nargv = %s\ntriggers = [\"webhook.ci\"]\n", i, argv)
	}
	return b.String()
}

func reports(l *lab, t *table) {
	h := l.serve(fmt.Sprintf(reviewConfig, l.write("hook.env", "HOOK_SECRET="+secret+"\n")) + reviewTables() + recordTables())
	h.makeRecords(oldRecordsOfJob)
	// The clock cannot be set back, so the day begins here.
	report := h.cli("report", "--since", time.Now().Format(time.RFC3339Nano))
	hook := l.hooks("http://"+strings.TrimPrefix(h.status().Listeners[0].URL, "http://"), "fired")
	for range reviewsPerJob {
		check(hook.post(payload(usualBody)))
	}
	l.await("the runs to end", 200*time.Millisecond, func() bool {
		return strings.Contains(l.run(report...), fmt.Sprintf("\n%d runs since", reviewJobs*reviewsPerJob))
	})
	l.sleep(time.Second)

	version := l.time(21, l.harness, "version")
	add := func(work string, argv []string) {
		t.add(work, l.time(21, argv...), "`harness version`", version, within(10))
	}
	add("`report` on 1,000 runs among 100,000 records", report)
	add("`show` among 100,000 records", h.cli("show", "review1", "50"))
	add("`runs --for` a subject of 1,000 runs", h.cli("runs", "--for", "acme/site#7"))
}
