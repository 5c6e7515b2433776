package daemon

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"harness/cmd/harness/internal/api"
	"harness/runtime/keeper"
	"harness/schema"
	"harness/spec/disk"
)

const (
	// rebindEvery is how often a port that could not be bound is tried again.
	rebindEvery = 2 * time.Second
	// maxCredential bounds a certificate, key or token file.
	maxCredential = 1 << 20
)

// port is a TCP listener that follows a key of [server].
type port struct {
	name      string
	keeper    *keeper.Client
	newServer func() *http.Server
	log       logr.Logger
	// report, if set, is told where the port is open, or nil, and what went wrong.
	report func(net.Addr, error)
	// certificate is nil for plain HTTP. Each connection gets the one that is current.
	certificate atomic.Pointer[tls.Certificate]

	mu      sync.Mutex
	site    *site
	address string
	err     error
	retry   *time.Timer
	closed  bool
	// retiring counts the sites that an edit has replaced, until their requests end.
	retiring sync.WaitGroup
}

// follow listens on address, or nowhere if that is "". If problem is not nil, or
// the address cannot be bound, what was being served goes on.
func (p *port) follow(address string, problem error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.retry != nil {
		p.retry.Stop()
	}
	if p.closed {
		return
	}
	if problem == nil {
		if problem = p.bind(address); problem != nil {
			p.retry = time.AfterFunc(rebindEvery, func() { p.follow(address, nil) })
		}
	}
	if problem != nil && (p.err == nil || p.err.Error() != problem.Error()) {
		p.log.Error(problem, "cannot listen", "listener", p.name)
	}
	p.err = problem
	if p.report != nil && p.site != nil {
		p.report(p.site.listener.Addr(), problem)
	} else if p.report != nil {
		p.report(nil, problem)
	}
}

func (p *port) bind(address string) error {
	if p.site != nil && address == p.address {
		return nil
	}
	var next *site
	if address == "" {
		if err := p.keeper.Unlisten(p.name); err != nil {
			return err
		}
	} else {
		listener, err := p.keeper.Listen(p.name, "tcp", address)
		if err != nil && p.site != nil && samePort(address, p.address) {
			// Our own socket is in the way, as when 127.0.0.1:80 becomes 0.0.0.0:80.
			if err = p.bind(""); err == nil {
				return p.bind(address)
			}
		}
		if err != nil {
			return err
		}
		next = serve(p.newServer(), maybeTLS{Listener: listener, port: p})
		p.log.Info("listening", "listener", p.name, "address", listener.Addr().String())
	}
	if old := p.site; old != nil {
		old.stopAccepting()
		p.retiring.Go(old.close)
	}
	p.site, p.address = next, address
	return nil
}

func samePort(a, b string) bool {
	return a[strings.LastIndexByte(a, ':')+1:] == b[strings.LastIndexByte(b, ':')+1:]
}

// status is nil for a port that is not named.
func (p *port) status() *api.Listener {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.site == nil && p.err == nil {
		return nil
	}
	l := &api.Listener{Name: p.name}
	if p.err != nil {
		l.Error = p.err.Error()
	}
	if p.site != nil {
		if l.URL = "http://"; p.certificate.Load() != nil {
			l.URL = "https://"
		}
		l.URL += p.site.listener.Addr().String()
	}
	return l
}

func (p *port) close() {
	p.mu.Lock()
	p.closed = true
	site := p.site
	p.mu.Unlock()
	if site != nil {
		site.close()
	}
	p.retiring.Wait()
}

// maybeTLS lets TLS be turned on or off without the port being bound again.
type maybeTLS struct {
	net.Listener

	port *port
}

func (l maybeTLS) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if certificate := l.port.certificate.Load(); err == nil && certificate != nil {
		conn = tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{*certificate}, MinVersion: tls.VersionTLS12})
	}
	return conn, err
}

// loadCertificate turns TLS on, or off if certFile is "". A pair that cannot be loaded leaves the last one in use.
func (p *port) loadCertificate(certFile, keyFile string) error {
	if certFile == "" {
		p.certificate.Store(nil)
		return nil
	}
	cert, certErr := disk.ReadFile(certFile, maxCredential)
	key, keyErr := disk.ReadFile(keyFile, maxCredential)
	pair, err := tls.X509KeyPair(cert, key)
	if err = cmp.Or(certErr, keyErr, err); err != nil {
		return fmt.Errorf("webhook_tls_cert_file and webhook_tls_key_file: %w", err)
	}
	p.certificate.Store(&pair)
	return nil
}

// guard lets a request through only with the token of metrics_token_file, if there is one.
type guard struct {
	next http.Handler
	// want is the hash of the token, so that comparing takes as long for any guess.
	want atomic.Pointer[[sha256.Size]byte]
}

func (g *guard) load(tokenFile string) error {
	if tokenFile == "" {
		g.want.Store(nil)
		return nil
	}
	data, err := disk.ReadFile(tokenFile, maxCredential)
	token := strings.TrimSpace(schema.PromptText(data))
	if err == nil && token == "" {
		err = errors.New(tokenFile + " is empty")
	}
	if err != nil {
		// No token hashes to zero, so nobody gets in.
		g.want.Store(new([sha256.Size]byte))
		return fmt.Errorf("metrics_token_file: %w", err)
	}
	g.want.Store(new(sha256.Sum256([]byte(token))))
	return nil
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if want := g.want.Load(); want != nil {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(token))
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "a bearer token is required", http.StatusUnauthorized)
			return
		}
	}
	g.next.ServeHTTP(w, r)
}
