package schema

import (
	"fmt"
	"net"
	"strings"

	"harness/schema/envfile"
	"harness/schema/event"
)

const maxBody = 25 << 20

// only reports an error for each of the keys that the table sets, unless ok.
func (d *decoder) only(ok bool, why string, keys ...string) {
	for _, key := range keys {
		if !ok && d.set(key) {
			d.fail(key, "%s %s", key, why)
		}
	}
}

func (d *decoder) webhook() *Webhook {
	w := &Webhook{}
	d.fill(SectionWebhook, w)
	w.Name = d.path[1]
	if w.MaxBody > maxBody {
		d.fail("max_body", "max_body is above the ceiling of %s; lower it", formatSize(maxBody))
	}
	if !d.valid("verify") {
		return w
	}
	hmac := w.Verify == event.HMACSHA256
	plain := hmac || w.Verify == event.Bearer
	d.only(w.Verify.IsForge(), fmt.Sprintf("is for github, gitea and gitlab, since a %s delivery has no sender; remove it", w.Verify), "trusted_actors")
	d.only(hmac, `is only for verify = "hmac-sha256"; remove it`, "signature_header", "signature_prefix")
	d.only(plain, fmt.Sprintf("is only for hmac-sha256 and bearer, since %s has its own; remove it", w.Verify), "event_header", "delivery_header")
	d.only(!plain || d.has("event_header"), "could never match, because nothing names the event; set event_header", "events")
	if hmac && !d.has("signature_header") && d.valid("signature_header") {
		d.fail("verify", `hmac-sha256 needs signature_header; add one like signature_header = "X-Signature"`)
	}
	return w
}

// warnings lists the events that never arrive, and the trusted actors that no template can get.
func (w *Webhook) warnings() (found []Problem) {
	found = w.eventsWarnings()
	for _, login := range w.TrustedActors {
		if !event.ValidActor(login) {
			found = append(found, problem([]string{string(SectionWebhook), w.Name}, []string{"trusted_actors"},
				fmt.Sprintf("trusted_actors: %.80q can never be {{event.actor}}, which is at most 40 letters, digits, _ . and -; to filter on a bot or a pattern, use match.sender or exclude.sender", login)))
		}
	}
	return found
}

func (d *decoder) channel() *Channel {
	c := &Channel{}
	d.fill(SectionChannel, c)
	c.Name = d.path[1]
	refers := false
	for _, name := range sortedKeys(c.Headers) {
		names, err := envfile.References(c.Headers[name])
		if err != nil {
			d.failAt([]string{"headers", name}, fmt.Sprintf("headers.%s: %v", name, err))
		} else if strings.ContainsAny(c.Headers[name], "\r\n") {
			d.failAt([]string{"headers", name}, fmt.Sprintf("headers.%s: it holds a line break; remove that", name))
		}
		refers = refers || len(names) > 0
	}
	d.checkReferences("headers", refers)
	return c
}

// checkReferences makes sure that there is an env_file exactly when key refers to one.
func (d *decoder) checkReferences(key string, refers bool) {
	if !d.valid(key, "env_file") {
		return
	}
	d.only(refers, "does nothing, because "+key+" has no ${VAR}; refer to a variable, or remove it", "env_file")
	d.only(!refers || d.has("env_file"), "has a ${VAR}, which never comes from the daemon's environment; set env_file", key)
}

func (d *decoder) notify() *Notify {
	n := &Notify{}
	d.fill(SectionNotify, n)
	n.Name = d.path[1]
	d.program("argv", n.Argv)
	switch {
	case d.has("argv") && d.has("url"):
		d.fail("url", "argv and url are mutually exclusive; keep one, or declare two notifiers")
	case d.has("url"):
		d.checkReferences("url", strings.Contains(n.URL, "${"))
	case !d.has("argv") && d.valid("argv", "url"):
		d.fail("argv", "it has nowhere to send alerts; add argv or url")
	}
	d.only(d.has("url") || !d.has("argv"), "is only for url, since a program always gets the whole alert as JSON; remove it", "format")
	return n
}

func (d *decoder) profile() *Profile {
	p := &Profile{}
	d.fill(SectionProfile, p)
	p.Name = d.path[1]
	return p
}

func (d *decoder) price() (p Price) {
	d.fill(SectionPrice, &p)
	// A price that was left out is unknown, and unknown is not free.
	p.CacheRead = choose(d.has("cache_read"), p.CacheRead, p.Input)
	p.CacheWrite = choose(d.has("cache_write"), p.CacheWrite, p.Input)
	return p
}

func (d *decoder) server() (s Server) {
	const cert, key = "webhook_tls_cert_file", "webhook_tls_key_file"
	d.fill(SectionServer, &s)
	given := func(key string) bool { return d.has(key) || !d.valid(key) }
	d.only(given("webhook_listen"), "does nothing without webhook_listen; add that, or remove it", cert, key)
	d.only(given(key), "needs "+key+"; set both or neither", cert)
	d.only(given(cert), "needs "+cert+"; set both or neither", key)
	d.only(given("metrics_listen"), "does nothing without metrics_listen; add that, or remove it", "metrics_token_file")
	d.checkTokenFile("metrics_token_file", s.MetricsTokenFile)
	host, port, _ := net.SplitHostPort(s.MetricsListen)
	d.only(IsLoopback(host) || given("metrics_token_file"), "is reachable from other machines; set metrics_token_file, or listen on 127.0.0.1", "metrics_listen")
	d.only(s.MetricsListen != s.WebhookListen || port == "0", "is the same as webhook_listen; choose another port", "metrics_listen")
	return s
}
