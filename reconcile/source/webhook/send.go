package webhook

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"harness/spec"
)

// Send delivers a JSON payload to this machine's own listener as the source's
// real sender would, under a fresh delivery id. certFile is the listener's
// certificate, or "" without TLS.
func Send(ctx context.Context, url, certFile string, def *spec.Webhook, eventName string, payload []byte) (*Reply, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	if net.ParseIP(req.URL.Hostname()).IsUnspecified() {
		req.URL.Host = net.JoinHostPort("127.0.0.1", req.URL.Port())
	}
	req.Header, err = signedHeader(def, eventName, payload)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{DisableKeepAlives: true}
	if certFile != "" {
		transport.TLSClientConfig, err = pinned(certFile)
		if err != nil {
			return nil, err
		}
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("deliver to %s: %w", req.URL, err)
	}
	defer resp.Body.Close()
	var answer struct {
		Reply
		Refusal
	}
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
		return nil, fmt.Errorf("%s answered %s, and not as a Harness listener does", req.URL, resp.Status)
	}
	if resp.StatusCode != http.StatusAccepted {
		return nil, fmt.Errorf("the listener answered %s: %s", resp.Status, answer.Error)
	}
	return &answer.Reply, nil
}

func signedHeader(def *spec.Webhook, eventName string, payload []byte) (http.Header, error) {
	p, err := protocolOf(def.Webhook, def.Key)
	if err != nil {
		return nil, err
	}
	h := http.Header{"Content-Type": {"application/json"}}
	if eventName != "" {
		if p.event == "" {
			return nil, fmt.Errorf("webhook.%s reads no event name from a header; leave the name out", def.Name)
		}
		h.Set(p.event, eventName)
	}
	if p.id != "" {
		h.Set(p.id, "local-"+strings.ToLower(rand.Text()))
	}
	if p.style == standard {
		h.Set(standardTime, strconv.FormatInt(time.Now().Unix(), 10))
	}
	h.Set(p.proof, p.sign(h, [][]byte{payload}))
	return h, nil
}

// pinned trusts the certificates of one file and no other. The usual check
// cannot work: they name the public host, not the address that is dialled.
func pinned(certFile string) (*tls.Config, error) {
	chain, err := os.ReadFile(certFile)
	if err != nil {
		return nil, err
	}
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(c tls.ConnectionState) error {
		for block, rest := pem.Decode(chain); block != nil; block, rest = pem.Decode(rest) {
			if bytes.Equal(block.Bytes, c.PeerCertificates[0].Raw) {
				return nil
			}
		}
		return errors.New("the listener's certificate is not the one in webhook_tls_cert_file")
	}}, nil
}
