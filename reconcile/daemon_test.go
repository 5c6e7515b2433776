package reconcile

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/go-logr/logr"

	"harness/runtime/output"
	"harness/schema"
	"harness/schema/event"
	"harness/spec"
	"harness/status"
	"harness/status/metrics"
	"harness/status/store"
)

// daemon is a controller on a real store and a fake runner, in a bubble whose clock the test moves.
type daemon struct {
	*Controller
	t        *testing.T
	dir      status.Dir
	runner   *fakeRunner
	store    *store.Store
	statuses *status.Cache
	snapshot *spec.Snapshot
	// starts counts the starts of the daemon, as opposed to those of its controller.
	starts int
	endRun context.CancelFunc
	ended  chan error

	mu     sync.Mutex
	alerts []string
}

// withDaemon runs a test on a daemon with these harnesses. Each is "NAME: KEYS", on top of a command that a channel fires.
func withDaemon(t *testing.T, harnesses []string, test func(d *daemon)) {
	defer func(usual http.RoundTripper) { http.DefaultTransport = usual }(http.DefaultTransport)
	synctest.Test(t, func(t *testing.T) {
		d := &daemon{t: t, dir: status.Dir(filepath.Join(t.TempDir(), "state"))}
		booted := time.Now().Add(-time.Hour)
		d.runner = &fakeRunner{dir: d.dir, handle: "first", processes: map[string]*fakeProcess{}}
		d.runner.awake = func() time.Duration { return time.Since(booted) }
		http.DefaultTransport = d
		d.check(os.Mkdir(string(d.dir), 0o700))
		d.snapshot = d.snapshotOf(harnesses)
		d.startController()
		defer func() {
			d.endController()
			time.Sleep(rewatchWithin)
		}()
		test(d)
	})
}

func (d *daemon) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// RoundTrip is the server of the one notifier.
func (d *daemon) RoundTrip(req *http.Request) (*http.Response, error) {
	var alert status.Alert
	err := json.NewDecoder(req.Body).Decode(&alert)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.alerts = append(d.alerts, string(alert.Kind)+": "+alert.Text)
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, err
}

func (d *daemon) snapshotOf(harnesses []string) *spec.Snapshot {
	on := []schema.Alert{schema.AlertFailed, schema.AlertInterrupted, schema.AlertSkipped, schema.AlertStorage}
	s := &spec.Snapshot{
		Daemon:    schema.Daemon{MaxStateSize: 1 << 30},
		Harnesses: map[string]*spec.Harness{},
		Notifiers: map[string]*spec.Notify{"chat": {Notify: &schema.Notify{Name: "chat", On: on}, Target: "https://chat.test/"}},
	}
	for _, text := range harnesses {
		name, keys, _ := strings.Cut(text, ":")
		table := schema.Table{"harness": "command", "argv": []any{"true"}, "triggers": []any{"channel.in"}}
		_, err := toml.Decode(keys, &table)
		d.check(err)
		def, problems := schema.DecodeHarness(name, table, schema.Context{Origin: schema.Global, Dir: "/etc", Home: "/home"})
		if len(problems) > 0 {
			d.t.Fatalf("%s: %v", text, problems)
		}
		s.Harnesses[name] = &spec.Harness{Harness: def, Digest: text}
	}
	return s
}

func (d *daemon) save(harnesses ...string) {
	d.snapshot = d.snapshotOf(harnesses)
	d.Apply(d.snapshot)
	synctest.Wait()
}

func (d *daemon) startController() {
	d.t.Helper()
	var err error
	d.store, err = store.Open(d.dir, true, logr.Discard())
	d.check(err)
	intent, lost, err := d.store.LoadIntent()
	d.check(err)
	d.statuses = &status.Cache{}
	d.Controller = New(Options{
		Dir: d.dir, Store: d.store, Runner: d.runner, Intent: intent, IntentLost: lost, Statuses: d.statuses,
		Metrics: metrics.New(), Logs: output.NewLogs(logr.Discard()), Daemon: fmt.Sprint(d.starts), Awake: d.runner.awake, Log: logr.Discard(),
	})
	d.Apply(d.snapshot)
	d.check(d.Recover())
	var ctx context.Context
	ctx, d.endRun = context.WithCancel(context.Background())
	d.ended = make(chan error, 1)
	go func() { d.ended <- d.Run(ctx) }()
	synctest.Wait()
}

// endController returns the error of Run.
func (d *daemon) endController() error {
	d.endRun()
	err := <-d.ended
	d.ended <- nil // for the call at the end of a test that has failed
	d.store.Close()
	return err
}

func (d *daemon) restartController() {
	d.t.Helper()
	d.check(d.endController())
	d.startController()
}

func (d *daemon) pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

// try delivers an event whose content and delivery id are both id.
func (d *daemon) try(id string) (status.Delivery, error) {
	e := event.NewChannel("channel.in", event.Channel{Content: id}, time.Now())
	e.EventID = id
	defer synctest.Wait()
	return d.Deliver(d.t.Context(), e, id)
}

func (d *daemon) deliver(ids ...string) {
	d.t.Helper()
	for _, id := range ids {
		_, err := d.try(id)
		d.check(err)
	}
}

// drain ends each process with a code, until no more start.
func (d *daemon) drain(code int) {
	for synctest.Wait(); len(d.runner.running()) > 0; synctest.Wait() {
		d.runner.exit(d.runner.running()[0], code)
	}
}

func (d *daemon) retry(name, from string) {
	d.t.Helper()
	_, err := d.Retry(name, from, 0)
	d.check(err)
}

// wantRan compares what has been started since the last call.
func (d *daemon) wantRan(want ...string) {
	d.t.Helper()
	synctest.Wait()
	var got []string
	d.runner.set(func() { got = slices.Clone(d.runner.ran) })
	if !slices.Equal(got[d.runner.compared:], want) {
		d.t.Fatalf("started %q, want %q", got[d.runner.compared:], want)
	}
	d.runner.compared = len(got)
}

// wantRuns compares a job's records, oldest first, written as ID:word[/reason].
func (d *daemon) wantRuns(name string, want ...string) {
	d.t.Helper()
	synctest.Wait()
	runs, err := d.store.Runs(name, 0)
	d.check(err)
	var got []string
	for _, r := range slices.Backward(runs) {
		got = append(got, strings.TrimSuffix(fmt.Sprintf("%d:%s/%s", r.RunID, r.Word(), r.Reason), "/"))
	}
	if !slices.Equal(got, want) {
		d.t.Fatalf("%s has the runs %q, want %q", name, got, want)
	}
}

func (d *daemon) wantFiles(name string, want ...string) {
	d.t.Helper()
	synctest.Wait()
	entries, _ := os.ReadDir(d.dir.Job(name))
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if !slices.Equal(got, want) {
		d.t.Fatalf("%s has the files %q, want %q", name, got, want)
	}
}

// wantAlert checks that an alert with this text has been sent.
func (d *daemon) wantAlert(text string) {
	d.t.Helper()
	synctest.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.ContainsFunc(d.alerts, func(alert string) bool { return strings.Contains(alert, text) }) {
		d.t.Fatalf("no alert says %q: %q", text, d.alerts)
	}
}

// wantEmptyLog checks that a run has lost its output, but not the sign that it has started.
func (d *daemon) wantEmptyLog(name string, id int64) {
	d.t.Helper()
	if info, err := os.Stat(d.dir.RunLog(name, id)); err != nil || info.Size() > 0 {
		d.t.Fatalf("the log of run %d: %v, %v", id, info, err)
	}
}
