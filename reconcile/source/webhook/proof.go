package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"harness/schema"
	"harness/schema/event"
)

// style is how a proof is made.
type style int

const (
	token    style = iota // the secret itself
	hexMAC                // HMAC-SHA256 of the body
	standard              // Standard Webhooks: HMAC-SHA256 of id, time and body
)

const (
	standardID   = "Webhook-Id"
	standardTime = "Webhook-Timestamp"
	tolerance    = 5 * time.Minute
)

// protocol is a scheme as one source uses it. Signing and verifying both read it.
type protocol struct {
	style          style
	key            []byte
	proof, prefix  string // the header that carries the proof, and what its value starts with
	event, id      string // the headers that name the event and the delivery
	signsUnwrapped bool   // a form's signature covers the JSON inside it
}

func protocolOf(def *schema.Webhook, secret string) (protocol, error) {
	var p protocol
	switch def.Verify {
	case event.GitHub:
		p = protocol{
			style:  hexMAC,
			proof:  "X-Hub-Signature-256",
			prefix: "sha256=",
			event:  "X-Github-Event",
			id:     "X-Github-Delivery",
		}
	case event.Gitea:
		p = protocol{
			style:          hexMAC,
			proof:          "X-Gitea-Signature",
			event:          "X-Gitea-Event",
			id:             "X-Gitea-Delivery",
			signsUnwrapped: true,
		}
	case event.GitLab:
		p = protocol{style: token, proof: "X-Gitlab-Token", event: "X-Gitlab-Event", id: "Idempotency-Key"}
	case event.StandardWebhooks: // set below, as for a GitLab source that signs
	case event.HMACSHA256:
		p = protocol{
			style:  hexMAC,
			proof:  def.SignatureHeader,
			prefix: def.SignaturePrefix,
			event:  def.EventHeader,
			id:     def.DeliveryHeader,
		}
	case event.Bearer:
		p = protocol{style: token, proof: "Authorization", prefix: "Bearer ", event: def.EventHeader, id: def.DeliveryHeader}
	default:
		return p, fmt.Errorf("unknown verify scheme %q", def.Verify)
	}
	p.key = []byte(secret)
	if def.Verify.IsStandard(secret) {
		p.style = standard
		p.proof = "Webhook-Signature"
		p.prefix = "v1,"
		p.id = standardID
		var err error
		p.key, err = event.SigningKey(secret)
		if err != nil {
			return p, errors.New("the secret is not whsec_ followed by base64; copy it again from the sender")
		}
	}
	if len(p.key) == 0 {
		return p, errors.New("the secret is empty; give it a value in the env file")
	}
	return p, nil
}

func (p *protocol) mac(h http.Header, body [][]byte) []byte {
	mac := hmac.New(sha256.New, p.key)
	if p.style == standard {
		mac.Write([]byte(h.Get(standardID) + "." + h.Get(standardTime) + "."))
	}
	for _, part := range body {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

// checkHeaders refuses whatever the headers alone can refuse, before a body takes up
// memory. For a token that is the whole proof.
func (p *protocol) checkHeaders(h http.Header, now time.Time) error {
	proof := h.Get(p.proof)
	if proof == "" {
		return fmt.Errorf("a delivery had no %s header; set the secret at the sender, and check verify", p.proof)
	}
	switch p.style {
	case token:
		// The name of an authorization scheme is not case-sensitive.
		n := min(len(p.prefix), len(proof))
		// Digests are compared so that the time taken does not tell the secret's length.
		got := sha256.Sum256([]byte(strings.TrimLeft(proof[n:], " ")))
		want := sha256.Sum256(p.key)
		if !hmac.Equal(got[:], want[:]) || !strings.EqualFold(proof[:n], p.prefix) {
			return p.mismatch()
		}
	case hexMAC:
		if !strings.HasPrefix(proof, p.prefix) || len(proof) != len(p.prefix)+2*sha256.Size {
			return p.mismatch()
		}
	case standard:
		seconds, err := strconv.ParseInt(h.Get(standardTime), 10, 64)
		if err != nil || h.Get(standardID) == "" {
			return errors.New("a delivery had no usable webhook-id or webhook-timestamp header")
		}
		if seconds < now.Add(-tolerance).Unix() || seconds > now.Add(tolerance).Unix() {
			return errors.New("a delivery's webhook-timestamp was over 5 minutes off; check both clocks")
		}
	}
	return nil
}

// verify checks the signature of a delivery that passed checkHeaders. The body is given in parts.
func (p *protocol) verify(h http.Header, body [][]byte) error {
	switch p.style {
	case token:
		return nil
	case hexMAC:
		got, err := hex.DecodeString(strings.TrimPrefix(h.Get(p.proof), p.prefix))
		if err == nil && hmac.Equal(got, p.mac(h, body)) {
			return nil
		}
	case standard:
		// There are several signatures while a sender changes its key.
		want := []byte(p.sign(h, body))
		for got := range strings.FieldsSeq(h.Get(p.proof)) {
			if hmac.Equal([]byte(got), want) {
				return nil
			}
		}
	}
	return p.mismatch()
}

func (p *protocol) mismatch() error {
	return fmt.Errorf("a delivery's %s did not match the secret; set the same secret at the sender", p.proof)
}

func (p *protocol) sign(h http.Header, body [][]byte) string {
	switch p.style {
	case hexMAC:
		return p.prefix + hex.EncodeToString(p.mac(h, body))
	case standard:
		return p.prefix + base64.StdEncoding.EncodeToString(p.mac(h, body))
	default:
		return p.prefix + string(p.key)
	}
}

// deliveryID is the sender's id for a delivery, or "".
func (p *protocol) deliveryID(scheme event.Scheme, h http.Header) string {
	id := h.Get(p.id)
	if id == "" && scheme == event.GitLab {
		return h.Get(standardID)
	}
	return id
}
