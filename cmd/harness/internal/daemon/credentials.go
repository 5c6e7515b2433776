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
	"sync/atomic"

	"harness/schema"
	"harness/spec/disk"
)

// maxCredential bounds a certificate, key or token file.
const maxCredential = 1 << 20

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
	cert, certErr := disk.ReadTrusted(certFile, maxCredential)
	key, keyErr := disk.ReadTrusted(keyFile, maxCredential)
	pair, err := tls.X509KeyPair(cert, key)
	if err := cmp.Or(certErr, keyErr, err); err != nil {
		return fmt.Errorf("webhook_tls_cert_file and webhook_tls_key_file: %w", err)
	}
	p.certificate.Store(&pair)
	return nil
}

// bearerAuth lets a request through only with the token of metrics_token_file, if there is one.
type bearerAuth struct {
	next http.Handler
	// want is the hash of the token, so that comparing takes as long for any guess.
	want atomic.Pointer[[sha256.Size]byte]
}

func (a *bearerAuth) load(tokenFile string) error {
	if tokenFile == "" {
		a.want.Store(nil)
		return nil
	}
	data, err := disk.ReadTrusted(tokenFile, maxCredential)
	if errors.Is(err, disk.ErrUntrusted) && a.want.Load() != nil {
		return fmt.Errorf("metrics_token_file: %w", err) // the last token stays in use
	}
	token := schema.TokenIn(data)
	if weak := schema.CheckSecretLength(token); err == nil && weak != nil {
		err = fmt.Errorf("the token in %s %w", tokenFile, weak)
	}
	if err != nil {
		// No token hashes to zero, so nobody gets in.
		a.want.Store(new([sha256.Size]byte))
		return fmt.Errorf("metrics_token_file: %w", err)
	}
	a.want.Store(new(sha256.Sum256(token)))
	return nil
}

func (a *bearerAuth) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if want := a.want.Load(); want != nil {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(token))
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "a bearer token is required", http.StatusUnauthorized)
			return
		}
	}
	a.next.ServeHTTP(w, r)
}
