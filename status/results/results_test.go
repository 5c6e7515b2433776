package results

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"

	"harness/schema/event"
	"harness/status"
	"harness/status/store"
)

var now = time.Date(2027, 1, 4, 8, 0, 0, 0, time.UTC)

const secret = "a key"

// stored returns a reader of a store with these records and states.
func stored(t *testing.T, records []status.Record, states map[string]store.LastKnown) (*Reader, status.Dir) {
	t.Helper()
	dir := status.Dir(t.TempDir())
	s, err := store.Open(dir, false, logr.Discard())
	must(t, err)
	tx := s.Begin(false)
	tx.PutSetting(store.HashKey, secret)
	for i := range records {
		tx.PutRun(&records[i])
	}
	for name, state := range states {
		data, _ := json.Marshal(state)
		tx.PutState(store.State{Harness: name, Data: data})
	}
	must(t, tx.Commit())
	must(t, s.Close())
	r, err := Open(dir)
	must(t, err)
	t.Cleanup(func() { r.Close() })
	return r, dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ended(job string, id int64, outcome status.Outcome, hoursAgo int) status.Record {
	at := now.Add(-time.Duration(hoursAgo) * time.Hour)
	return status.Record{Harness: job, RunID: id, Phase: status.PhaseFinished, Outcome: outcome, StartedAt: at, EndedAt: at}
}

func retried(r status.Record) status.Record {
	r.Retried = true
	return r
}

func withEvent(r status.Record) status.Record {
	r.EventID = "e"
	return r
}

func history(reasons ...status.Reason) (h store.LastKnown) {
	for _, reason := range reasons {
		h.History = append(h.History, status.Transition{State: status.Idle, Reason: reason})
	}
	return h
}

func TestNeeds(t *testing.T) {
	weekly := ended("weekly", 1, status.RunTimedOut, 100)
	asked := ended("asks", 1, status.RunNeedsHuman, 5000)
	asked.Session = "s"
	r, _ := stored(t, []status.Record{
		asked, retried(ended("asks", 2, status.RunNeedsHuman, 3)), ended("asks", 3, status.RunSuccess, 2),
		{Harness: "deploy", RunID: 1, Phase: status.PhaseAwaitingApproval}, {Harness: "deploy", RunID: 2, Phase: status.PhaseQueued},
		ended("mended", 1, status.RunFailed, 3), ended("mended", 2, status.RunSuccess, 2),
		ended("broke", 1, status.RunSuccess, 4), retried(ended("broke", 2, status.RunFailed, 3)), ended("broke", 3, status.RunFailed, 2),
		withEvent(ended("hook", 1, status.RunFailed, 30)), withEvent(ended("hook", 2, status.RunFailed, 3)),
		withEvent(ended("hook", 3, status.RunSuccess, 2)), weekly,
	}, map[string]store.LastKnown{
		"weekly": {LastRun: &weekly},
		"login":  history(status.ReasonArmed, status.ReasonAuth, status.ReasonShutdown),
		"lifted": history(status.ReasonAuth, status.ReasonArmed),
		"paused": history(status.ReasonPaused),
	})
	needs, err := r.Needs(now.Add(-24 * time.Hour))
	must(t, err)
	var got []string
	for _, n := range needs {
		got = append(got, fmt.Sprint(n.Kind, ": ", n.Commands[0]))
	}
	want := []string{
		`needs_human: harness reply asks 1 "..."`, "awaiting_approval: harness approve deploy 1", "held: harness describe login",
		"failed: harness logs broke --run 3", "failed: harness logs hook --run 2", "failed: harness logs weekly --run 1",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestAbout(t *testing.T) {
	var records []status.Record
	for i, subject := range []event.Subject{
		{Repo: "acme/shop", Number: 12}, {Repo: "Acme/Shop", Number: 123}, {Repo: "acme/shop"}, {Repo: "acme/shops", Number: 12}, {},
	} {
		r := withEvent(ended("review", int64(i+1), status.RunSuccess, 1))
		r.SubjectKey = status.SubjectKey([]byte(secret), subject)
		records = append(records, r)
	}
	// Runs 6 and 7 are as 0.1.0 stored them.
	chained := withEvent(ended("fix", 7, status.RunSuccess, 1))
	chained.Trigger = status.ByRun
	r, dir := stored(t, append(records, withEvent(ended("review", 6, status.RunSuccess, 1)), chained), nil)
	must(t, r.files.Write(chained.Ref(), status.EventFile, event.NewRun(event.Run{Harness: "review", RunID: 6}, now)))
	must(t, os.MkdirAll(dir.Job("review"), 0o700))
	must(t, os.WriteFile(dir.RunEvent("review", 6), []byte(`{"typed":{"repo":"acme/shop","number":12}}`), 0o600))

	for text, want := range map[string][]int64{"acme/shop#12": {7, 6, 1}, "ACME/shop": {7, 6, 3, 2, 1}, "acme/shop#1": nil} {
		subject, err := event.ParseSubject(text)
		must(t, err)
		found, err := r.About(subject, "", 0)
		var got []int64
		for _, record := range found {
			got = append(got, record.RunID)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s gives %v, %v", text, got, err)
		}
	}
}

func TestSubjectOfALargeEvent(t *testing.T) {
	record := withEvent(ended("review", 1, status.RunSuccess, 1))
	r, dir := stored(t, nil, nil)
	e := event.NewWebhook("webhook.w", event.Webhook{}, []byte(`"`+strings.Repeat("x", 25<<20)+`"`), nil, now)
	e.Typed = event.Typed{Repo: "acme/shop", Number: 12, URL: "https://example.com/" + strings.Repeat("&", 2000), SHA: "1a2b"}
	must(t, r.files.Write(record.Ref(), status.EventFile, e))
	// A channel's values make the typed object itself longer than what is read.
	e.Typed.Meta = map[string]string{"long": strings.Repeat("x", 1<<20)}
	must(t, r.files.Write(status.RunRef{Harness: "review", ID: 2}, status.EventFile, e))

	for record.RunID = 1; record.RunID <= 2; record.RunID++ {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := r.Subject(&record)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; got != e.Typed.Subject() || used > 1<<20 {
			t.Errorf("%s gives %v, with %d bytes", dir.RunEvent("review", record.RunID), got, used)
		}
	}
}
