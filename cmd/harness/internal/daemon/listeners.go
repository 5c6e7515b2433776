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
	"harness/runtime/output"
	"harness/spec"
	"harness/status"
)

// listeners is what the config has the daemon listen to: two ports, and the channels.
type listeners struct {
	webhooks    *webhook.Handler
	channels    *channel.Listener
	webhookPort *port
	metricsPort *port
	auth        *bearerAuth
	masker      func() *output.Masker

	mu sync.Mutex
	// latest waits here until the controller has recovered and can take events.
	latest *spec.Snapshot
	opened bool
}

func newListeners(k *keeper.Client, c *reconcile.Controller, scrape http.Handler, log logr.Logger) *listeners {
	l := &listeners{webhooks: webhook.New(c, log), channels: channel.New(c, log), auth: &bearerAuth{next: scrape}, masker: c.Masker}
	l.webhookPort = &port{
		name:      "webhook",
		keeper:    k,
		log:       log,
		report:    l.webhooks.Listening,
		newServer: l.newWebhookServer,
		resumes:   true,
	}
	// The metrics port does not resume an earlier controller's socket, which may be public and have had a token.
	l.metricsPort = &port{name: "metrics", keeper: k, log: log, newServer: l.newMetricsServer}
	return l
}

func (l *listeners) newWebhookServer() *http.Server {
	s := &http.Server{Handler: l.webhooks}
	l.webhooks.Tune(s)
	return s
}

func (l *listeners) newMetricsServer() *http.Server {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", l.auth)
	return &http.Server{
		Handler:      mux,
		ReadTimeout:  10 * time.Second,
		WriteTimeout: time.Minute,
		IdleTimeout:  5 * time.Minute,
	}
}

func (l *listeners) apply(s *spec.Snapshot) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest = s
	l.applyLatest()
}

func (l *listeners) open() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.opened = true
	l.applyLatest()
}

func (l *listeners) applyLatest() {
	if !l.opened {
		return
	}
	s := l.latest
	l.webhooks.Apply(s)
	l.channels.Apply(s)
	certErr := l.webhookPort.loadCertificate(s.Server.WebhookTLSCertFile, s.Server.WebhookTLSKeyFile)
	l.webhookPort.apply(s.Server.WebhookListen, certErr)
	if s.Server.MetricsTokenFile == "" && l.auth.want.Load() != nil {
		// The old address may be public, and must not outlive its token if the new one cannot be bound.
		l.metricsPort.apply("", nil)
	}
	tokenErr := l.auth.load(s.Server.MetricsTokenFile)
	l.metricsPort.apply(s.Server.MetricsListen, tokenErr)
}

func (l *listeners) close() {
	l.mu.Lock()
	l.opened = false
	l.mu.Unlock()
	var all sync.WaitGroup
	all.Go(l.webhookPort.close)
	all.Go(l.metricsPort.close)
	all.Go(l.channels.Close)
	all.Wait()
}

func (l *listeners) status() []api.Listener {
	var list []api.Listener
	for _, p := range []*port{l.webhookPort, l.metricsPort} {
		if one := p.status(); one != nil {
			list = append(list, *one)
		}
	}
	return list
}

// sources lists every source by name.
func (l *listeners) sources() []status.Source {
	masker := l.masker()
	sources := l.channels.Sources()
	for i := range sources {
		sources[i].URL = masker.String(sources[i].URL)
	}
	sources = slices.Concat(sources, l.webhooks.Sources())
	for i := range sources {
		sources[i].LastError = masker.String(sources[i].LastError)
	}
	return sources
}
