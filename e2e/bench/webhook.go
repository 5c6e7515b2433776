package main

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	webhookPeer = "webhook"
	connections = 8
	deliveries  = 2000
	usualBody   = 20_000
	largestBody = 25 << 20
)

// hooks is a listener on loopback with one hook, which runs a child that reports as "hook".
type hooks struct {
	url    string
	client *http.Client
	// accepted is in the reply to a delivery that will run.
	accepted string
}

func (l *lab) hooks(url, accepted string) hooks {
	transport := &http.Transport{MaxIdleConnsPerHost: connections}
	l.cleanup(transport.CloseIdleConnections)
	return hooks{url, &http.Client{Transport: transport, Timeout: timeout}, accepted}
}

func payload(size int) []byte {
	const start, end = `{"action":"opened","number":7,"repository":{"full_name":"acme/site"},"sender":{"login":"dev"},"pull_request":{"number":7,"body":"`, `"}}`
	return []byte(start + strings.Repeat("x", size-len(start)-len(end)) + end)
}

func (h hooks) post(body []byte) error {
	req, err := http.NewRequest(http.MethodPost, h.url+"/hooks/ci", bytes.NewReader(body))
	if err != nil {
		return err
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	req.Header.Set("X-GitHub-Event", "pull_request")
	req.Header.Set("X-GitHub-Delivery", rand.Text())
	resp, err := h.client.Do(req)
	if err != nil {
		return err
	}
	return expect(resp, h.accepted)
}

// expect reads a reply, which must be a success and hold text.
func expect(resp *http.Response, text string) error {
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && (resp.StatusCode >= http.StatusMultipleChoices || !bytes.Contains(reply, []byte(text))) {
		err = fmt.Errorf("%s answered %s: %.300s", resp.Request.URL, resp.Status, reply)
	}
	return err
}

// runRate sends deliveries over all connections, and times them until the last one's program has run.
func (h hooks) runRate(l *lab) figure {
	body := payload(usualBody)
	began := time.Now()
	var sent atomic.Int64
	var senders errgroup.Group
	for range connections {
		senders.Go(func() (err error) {
			for err == nil && sent.Add(1) <= deliveries {
				err = h.post(body)
			}
			return err
		})
	}
	check(senders.Wait())
	var last arrival
	for range deliveries {
		last = l.arrival()
	}
	return figure{deliveries / last.at.Sub(began).Seconds(), perSecond}
}

func (h hooks) latency(l *lab) figure {
	body := payload(usualBody)
	return median(101, func(int) figure {
		l.sleep(10 * time.Millisecond)
		return l.untilReport("hook", func() { check(h.post(body)) })
	})
}

// hookConfig gives the job a slot for each connection. The peer has no cap.
const hookConfig = `[server]
webhook_listen = "127.0.0.1:0"

[webhook.ci]
verify = "github"
secret = "${HOOK_SECRET}"
env_file = %q

[harness.job]
harness = "command"
argv = [%q, "hook"]
triggers = ["webhook.ci"]
max_parallel = %d
max_queue = %d
`

const peerHookConfig = `[{
	"id": "ci",
	"execute-command": %q,
	"pass-arguments-to-command": [{"source": "string", "name": "hook"}],
	"response-message": "triggered",
	"trigger-rule": {"match": {
		"type": "payload-hmac-sha256",
		"secret": %q,
		"parameter": {"source": "header", "name": "X-Hub-Signature-256"}
	}}
}]`

func (h *harness) listener() hooks {
	var url string
	h.await("the webhook listener", 10*time.Millisecond, func() bool {
		for _, listener := range h.status().Listeners {
			url = listener.URL
		}
		return url != ""
	})
	return h.hooks(url, `"queued"`)
}

func (l *lab) ourHooks() (*harness, hooks) {
	envFile := l.write("hook.env", "HOOK_SECRET="+secret)
	h := l.serve(fmt.Sprintf(hookConfig, envFile, l.path("once"), connections, deliveries))
	return h, h.listener()
}

func (l *lab) peerHooks() hooks {
	l.write("hooks.json", fmt.Sprintf(peerHookConfig, l.path("once"), secret))
	// It cannot say which port it was given, so one is found for it.
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	address := free.Addr().String()
	check(free.Close())
	host, port, _ := net.SplitHostPort(address)
	l.daemon(webhookPeer, "-hooks", "hooks.json", "-ip", host, "-port", port)
	l.await("webhook to listen", 10*time.Millisecond, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return l.hooks("http://"+address, "triggered")
}

func webhooks(l *lab, t *table) {
	openers := []func(*lab) hooks{func(l *lab) hooks {
		_, h := l.ourHooks()
		return h
	}}
	if installed(webhookPeer) {
		openers = append(openers, (*lab).peerHooks)
	}
	// The two take turns, because the machine's speed drifts.
	const rounds = 7
	var rates [2][rounds]figure
	var latencies [2]figure
	for round := range rounds {
		for i, open := range openers {
			l.within(func(l *lab) { rates[i][round] = open(l).runRate(l) })
		}
	}
	for i, open := range openers {
		l.within(func(l *lab) { latencies[i] = open(l).latency(l) })
	}
	rate := func(i int) figure { return median(rounds, func(round int) figure { return rates[i][round] }) }
	const peer = "adnanh/webhook (nothing on disk)"
	t.add("Deliveries until their programs have run: 2,000 of 20 KB on 8 connections", rate(0), peer, rate(1), within(2))
	t.add("POST to running process", latencies[0], peer, latencies[1], noTarget)

	h, listener := l.ourHooks()
	growth := peakGrowth(h.pids(), func() {
		l.untilReport("hook", func() { check(listener.post(payload(largestBody))) })
	})
	t.add("Memory for a 25 MiB payload", growth, "its size", figure{largestBody >> 20, mebibytes}, noTarget)
}
