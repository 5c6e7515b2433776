package daemon

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"harness/cmd/harness/internal/api"
	"harness/reconcile"
	"harness/reconcile/source/channel"
	"harness/reconcile/source/webhook"
	"harness/runtime/keeper"
	"harness/spec"
	"harness/status"
)

// inlets are the ways into the daemon that config opens: two ports, and the channels.
type inlets struct {
	webhooks    *webhook.Handler
	channels    *channel.Listener
	webhookPort *port
	metricsPort *port
	guard       *guard

	mu sync.Mutex
	// latest waits here until the controller has recovered and can take events.
	latest *spec.Snapshot
	opened bool
}

func newInlets(k *keeper.Client, c *reconcile.Controller, scrape http.Handler, log logr.Logger) *inlets {
	in := &inlets{webhooks: webhook.New(c, log), channels: channel.New(c, log), guard: &guard{next: scrape}}
	in.webhookPort = &port{name: "webhook", keeper: k, log: log, report: in.webhooks.Listening, newServer: func() *http.Server {
		s := &http.Server{Handler: in.webhooks}
		in.webhooks.Tune(s)
		return s
	}}
	in.metricsPort = &port{name: "metrics", keeper: k, log: log, newServer: func() *http.Server {
		mux := http.NewServeMux()
		mux.Handle("GET /metrics", in.guard)
		return &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	}}
	return in
}

func (in *inlets) apply(s *spec.Snapshot) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.latest = s
	in.follow()
}

func (in *inlets) open() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.opened = true
	in.follow()
}

func (in *inlets) follow() {
	if !in.opened {
		return
	}
	s := in.latest
	in.webhooks.Apply(s)
	in.channels.Apply(s)
	in.webhookPort.follow(s.Server.WebhookListen, in.webhookPort.loadCertificate(s.Server.WebhookTLSCertFile, s.Server.WebhookTLSKeyFile))
	if s.Server.MetricsTokenFile == "" && in.guard.want.Load() != nil {
		// The old address may be public, and must not outlive its token if the new one cannot be bound.
		in.metricsPort.follow("", nil)
	}
	in.metricsPort.follow(s.Server.MetricsListen, in.guard.load(s.Server.MetricsTokenFile))
}

func (in *inlets) close() {
	in.mu.Lock()
	in.opened = false
	in.mu.Unlock()
	var all sync.WaitGroup
	all.Go(in.webhookPort.close)
	all.Go(in.metricsPort.close)
	all.Go(in.channels.Close)
	all.Wait()
}

func (in *inlets) listeners() []api.Listener {
	var list []api.Listener
	for _, p := range []*port{in.webhookPort, in.metricsPort} {
		if l := p.status(); l != nil {
			list = append(list, *l)
		}
	}
	return list
}

// sources lists every source by name.
func (in *inlets) sources() []status.Source {
	return slices.Concat(in.channels.Sources(), in.webhooks.Sources())
}
