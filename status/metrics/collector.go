package metrics

import (
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"harness/status"
)

// collector turns the input of each scrape into series, and adds the counted ones.
type collector struct {
	metrics *Metrics
	read    func() ScrapeInput
}

// Describe describes nothing, which makes this an unchecked collector.
func (*collector) Describe(chan<- *prometheus.Desc) {}

// tally sums the harnesses that share a label.
type tally struct {
	states                     map[status.State]int
	restarts, failures, queued int
	nextRun                    int64
	jobs, observed, sessions   int
}

func (t *tally) add(h *status.Harness) {
	t.states[h.State]++
	t.restarts += h.Restarts
	t.queued += h.Queued
	t.failures = max(t.failures, h.ConsecutiveFailures)
	if h.NextRun != nil && (t.nextRun == 0 || h.NextRun.Unix() < t.nextRun) {
		t.nextRun = h.NextRun.Unix()
	}
	if h.Job {
		t.jobs++
	}
	if h.Observed {
		t.observed++
	}
	if h.PID != 0 && h.Usage != nil {
		t.sessions++
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	input := c.read()
	c.metrics.freeLabels(input.Harnesses)
	tallies := map[string]*tally{}
	for _, h := range input.Harnesses {
		label := c.metrics.label(h.Name)
		if tallies[label] == nil {
			tallies[label] = &tally{states: map[status.State]int{}}
		}
		tallies[label].add(h)
	}

	series := func(kind prometheus.ValueType, name, help string, labels ...string) func(int64, ...string) {
		desc := prometheus.NewDesc(prefix+name, help, labels, nil)
		return func(value int64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, kind, float64(value), labels...)
		}
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	state := series(gauge, "harness_state", "How many harnesses with this label are in the state.", "harness", "state")
	restarts := series(counter, "restarts_total", "Restarts and automatic retries since the daemon started.", "harness")
	failures := series(gauge, "consecutive_failures", "Failures since the last success.", "harness")
	queued := series(gauge, "queued_runs", "Runs waiting in the queue.", "harness")
	nextRun := series(gauge, "scheduled_next_run_timestamp", "Unix time of the next window.", "harness")
	active := series(gauge, "session_active", "Whether a running process has an agent session.", "harness")
	for label, t := range tallies {
		c.metrics.startAtZero(label, t, input.ErrorClasses)
		for _, s := range status.States {
			state(int64(t.states[s]), label, string(s))
		}
		restarts(int64(t.restarts), label)
		failures(int64(t.failures), label)
		if t.jobs > 0 {
			queued(int64(t.queued), label)
		}
		if t.nextRun != 0 {
			nextRun(t.nextRun, label)
		}
		if t.observed > 0 {
			active(int64(t.sessions), label)
		}
	}

	up := series(gauge, "trigger_source_up", "Whether events can arrive from the source.", "source")
	events := series(counter, "trigger_events_total", "Events by what became of them.", "source", "outcome")
	for _, source := range input.Sources {
		switch {
		case source.State.Up():
			up(1, source.Name)
		case source.State != status.SourceDisabled:
			up(0, source.Name)
		}
		for _, outcome := range input.EventOutcomes {
			events(source.Events[outcome], source.Name, outcome)
		}
	}
	series(gauge, "config_errors", "Errors in the files that are rejected.")(int64(input.ConfigErrors))
	series(counter, "transcripts_ambiguous_total", "Transcripts credited to no harness because they could belong to two.")(input.Ambiguous)
	series(counter, "transcript_errors_total", "Transcript data that could not be read.")(input.Unreadable)
	for _, vec := range c.metrics.perHarness {
		vec.Collect(out)
	}
}

// freeLabels drops the series of harnesses that are gone, and of those past a lowered cap.
func (m *Metrics) freeLabels(present []*status.Harness) {
	exists := make(map[string]bool, len(present))
	for _, h := range present {
		exists[h.Name] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	kept := 0
	for _, name := range slices.Sorted(maps.Keys(m.named)) {
		if exists[name] && kept < m.maxNamed {
			kept++
			continue
		}
		delete(m.named, name)
		for _, vec := range m.perHarness {
			vec.DeletePartialMatch(prometheus.Labels{"harness": name})
		}
	}
}
