// Package metrics exposes the daemon's status to Prometheus.
package metrics

import (
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"harness/status"
)

const (
	prefix = "harness_"
	// other is the label of every harness past the cap.
	other = "__other__"
)

// ScrapeInput is what a scrape reads afresh.
type ScrapeInput struct {
	Harnesses    []*status.Harness
	Sources      []status.Source
	ConfigErrors int
	// EventOutcomes and ErrorClasses list the values of those labels, so that their counters start at zero.
	EventOutcomes, ErrorClasses []string
	// Ambiguous and Unreadable count the transcripts credited to nobody and the data that could not be read.
	Ambiguous, Unreadable int64
}

// Metrics counts what happens between scrapes. It is safe for concurrent use.
type Metrics struct {
	runs, renderFailures, untrusted        *prometheus.CounterVec
	calls, errors, tools, tokens, sessions *prometheus.CounterVec
	lastSuccess                            *prometheus.GaugeVec
	runDuration                            *prometheus.HistogramVec
	reconcileDuration                      prometheus.Histogram
	// perHarness lists every vector that has the harness label.
	perHarness []*prometheus.MetricVec

	mu sync.Mutex
	// named holds the harnesses that have a label of their own, which they keep while they exist.
	named    map[string]bool
	maxNamed int
}

// New returns metrics at zero.
func New() *Metrics {
	m := &Metrics{named: map[string]bool{}}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		opts := prometheus.CounterOpts{Name: prefix + name, Help: help}
		vec := prometheus.NewCounterVec(opts, append([]string{"harness"}, labels...))
		m.perHarness = append(m.perHarness, vec.MetricVec)
		return vec
	}
	m.runs = counter("runs_total", "Firings that have reached a final outcome.", "outcome")
	m.renderFailures = counter("template_render_failures_total", "Templates that could not be rendered.", "reason")
	m.untrusted = counter("template_untrusted_renders_total", "Prompts rendered with fenced untrusted text.")
	m.calls = counter("model_calls_total", "Model calls seen in transcripts.", "outcome")
	m.errors = counter("model_call_errors_total", "Model calls that failed.", "class")
	m.tools = counter("tool_calls_total", "Tool calls seen in transcripts.")
	m.tokens = counter("tokens_total", "Tokens used.", "kind")
	m.sessions = counter("sessions_started_total", "Agent sessions attributed to the harness.")
	m.lastSuccess = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: prefix + "last_successful_call_timestamp", Help: "Unix time of the last model call that succeeded.",
	}, []string{"harness"})
	m.runDuration = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    prefix + "run_duration_seconds",
		Help:    "Time from the start of a run to its end.",
		Buckets: prometheus.ExponentialBuckets(0.25, 4, 9),
	}, []string{"harness"})
	m.perHarness = append(m.perHarness, m.lastSuccess.MetricVec, m.runDuration.MetricVec)
	m.reconcileDuration = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    prefix + "reconcile_duration_seconds",
		Help:    "Time to plan, store and publish one turn of the loop.",
		Buckets: prometheus.ExponentialBuckets(0.0001, 4, 9),
	})
	return m
}

// Handler serves /metrics, calling read for each scrape.
func (m *Metrics) Handler(read func() ScrapeInput) http.Handler {
	// Built at the first scrape, so that a daemon nobody scrapes does not pay for it.
	handler := sync.OnceValue(func() http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
			m.reconcileDuration, &collector{metrics: m, read: read})
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) })
}

// SetMaxHarnesses caps the number of harnesses that get a label of their own.
func (m *Metrics) SetMaxHarnesses(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.maxNamed = n
}

func (m *Metrics) label(name string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.named[name] && len(m.named) >= m.maxNamed {
		return other
	}
	m.named[name] = true
	return name
}

// startAtZero creates the counters that a label's harnesses can move. Prometheus
// sees no increase in a series that first appears at 1.
func (m *Metrics) startAtZero(label string, t *tally, errorClasses []string) {
	create := func(vec *prometheus.CounterVec, values ...string) {
		for _, value := range values {
			vec.WithLabelValues(label, value)
		}
	}
	create(m.renderFailures, "unresolved", "grammar")
	if t.jobs > 0 {
		for _, outcome := range status.Outcomes {
			create(m.runs, string(outcome))
		}
		m.runDuration.WithLabelValues(label)
		m.untrusted.WithLabelValues(label)
	}
	if t.observed > 0 {
		create(m.calls, "success", "error")
		create(m.errors, errorClasses...)
		create(m.tokens, "input", "output", "cache_read", "cache_write")
		m.tools.WithLabelValues(label)
		m.sessions.WithLabelValues(label)
	}
}

// Reconciled counts one turn of the loop.
func (m *Metrics) Reconciled(took time.Duration) { m.reconcileDuration.Observe(took.Seconds()) }

// RunEnded counts a firing that has its final outcome.
func (m *Metrics) RunEnded(r *status.Record) {
	label := m.label(r.Harness)
	m.runs.WithLabelValues(label, string(r.Outcome)).Inc()
	if !r.StartedAt.IsZero() && r.Outcome != status.RunSkipped {
		m.runDuration.WithLabelValues(label).Observe(max(r.EndedAt.Sub(r.StartedAt), 0).Seconds())
	}
}

// RenderFailed counts a template that failed as "unresolved" or for its "grammar".
func (m *Metrics) RenderFailed(harness, reason string) {
	m.renderFailures.WithLabelValues(m.label(harness), reason).Inc()
}

// UntrustedRender counts a prompt that holds a fence.
func (m *Metrics) UntrustedRender(harness string) {
	m.untrusted.WithLabelValues(m.label(harness)).Inc()
}

// Work is what an agent did between two readings of its totals.
type Work struct {
	Before, After *status.Usage
	Sessions      int
	LastSuccess   time.Time
}

// AgentWorked counts an agent's work.
func (m *Metrics) AgentWorked(harness string, w Work) {
	if w.After == nil {
		return
	}
	before := status.Usage{}
	after := w.After
	label := m.label(harness)
	if w.Before != nil {
		before = *w.Before
	}
	add := func(vec *prometheus.CounterVec, more int64, labels ...string) {
		vec.WithLabelValues(append([]string{label}, labels...)...).Add(float64(max(more, 0)))
	}
	add(m.sessions, int64(w.Sessions))
	add(m.tools, int64(after.ToolCalls-before.ToolCalls))
	add(m.calls, int64(after.ModelCalls-before.ModelCalls), "success")
	for class, n := range after.ModelErrors {
		add(m.calls, int64(n-before.ModelErrors[class]), "error")
		add(m.errors, int64(n-before.ModelErrors[class]), class)
	}
	if now := after.Tokens; now != nil {
		var was status.Tokens
		if before.Tokens != nil {
			was = *before.Tokens
		}
		add(m.tokens, now.Input-was.Input, "input")
		add(m.tokens, now.Output-was.Output, "output")
		add(m.tokens, now.CacheRead-was.CacheRead, "cache_read")
		add(m.tokens, now.CacheWrite-was.CacheWrite, "cache_write")
	}
	if !w.LastSuccess.IsZero() {
		m.lastSuccess.WithLabelValues(label).Set(float64(w.LastSuccess.Unix()))
	}
}
