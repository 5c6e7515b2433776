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
	largestBody = 25 << 20
)

// hooks is a listener on loopback whose hook "quick" runs a child that reports, and whose others run `true`.
type hooks struct {
	url    string
	client *http.Client
	// accepted is in the reply to a delivery that will run.
	accepted string
}

func (l *lab) hooks(url, accepted string) hooks {
	transport := &http.Transport{MaxIdleConnsPerHost: connections}
	l.cleanup(transport.CloseIdleConnections)
	return hooks{url, &http.Client{Transport: transport, Timeout: patience}, accepted}
}

func payload(size int) []byte {
	const start, end = `{"action":"opened","number":7,"repository":{"full_name":"acme/site"},"sender":{"login":"dev"},"pull_request":{"number":7,"body":"`, `"}}`
	return []byte(start + strings.Repeat("x", size-len(start)-len(end)) + end)
}

func (h hooks) post(hook string, body []byte) error {
	req, err := http.NewRequest(http.MethodPost, h.url+"/hooks/"+hook, bytes.NewReader(body))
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

// flood sends n deliveries over all connections.
func (h hooks) flood(hook string, n int) figure {
	body, began := payload(2048), time.Now()
	var sent atomic.Int64
	var senders errgroup.Group
	for range connections {
		senders.Go(func() (err error) {
			for err == nil && sent.Add(1) <= int64(n) {
				err = h.post(hook, body)
			}
			return err
		})
	}
	check(senders.Wait())
	return figure{float64(n) / time.Since(began).Seconds(), perSecond}
}

func (h hooks) latency(l *lab) figure {
	body := payload(2048)
	return median(101, func(int) figure {
		l.rest(10 * time.Millisecond)
		return l.untilRunning("hook", func() { check(h.post("quick", body)) })
	})
}

func (l *lab) sourceTable(name string) string {
	return fmt.Sprintf("[webhook.%s]\nverify = \"github\"\nsecret = \"${HOOK_SECRET}\"\nenv_file = %q\n", name, l.write("hook.env", "HOOK_SECRET="+secret))
}

func jobTable(name, source string, argv ...string) string {
	return fmt.Sprintf("[harness.%s]\nharness = \"command\"\nargv = %s\ntriggers = [\"webhook.%s\"]\nmax_queue = 100000\n", name, toJSON(argv), source)
}

const listenTable = "[server]\nwebhook_listen = \"127.0.0.1:0\"\n"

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
	h := l.serve(listenTable + l.sourceTable("quick") + l.sourceTable("busy") +
		jobTable("quick", "quick", l.path("once"), "hook") + jobTable("busy", "busy", "true"))
	return h, h.listener()
}

func (l *lab) peerHooks() hooks {
	hook := func(id, command string) string {
		return fmt.Sprintf(`{"id":%q,"execute-command":%q,"response-message":"triggered","pass-arguments-to-command":[{"source":"string","name":"hook"}],
"trigger-rule":{"match":{"type":"payload-hmac-sha256","secret":%q,"parameter":{"source":"header","name":"X-Hub-Signature-256"}}}}`, id, command, secret)
	}
	l.write("hooks.json", "["+hook("quick", l.path("once"))+","+hook("busy", "/bin/true")+"]")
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
	measure := func(open func(*lab) hooks) (rate, sustained, latency figure) {
		l.within(func(l *lab) { latency = open(l).latency(l) })
		rate = median(3, func(int) (rate figure) {
			l.within(func(l *lab) { rate = open(l).flood("busy", deliveries) })
			return rate
		})
		// A short burst ends before its events are moved from the journal to their files.
		l.within(func(l *lab) { sustained = open(l).flood("busy", 10*deliveries) })
		return rate, sustained, latency
	}
	ourRate, ourSustained, ourLatency := measure(func(l *lab) hooks {
		_, h := l.ourHooks()
		return h
	})
	var rate, sustained, latency figure
	if installed(webhookPeer) {
		rate, sustained, latency = measure((*lab).peerHooks)
	}
	t.add("Durable webhook accepts, 2,000 on 8 connections", ourRate, "adnanh/webhook (not durable)", rate, better(1))
	t.add("The same for 20,000 in a row", ourSustained, "adnanh/webhook (not durable)", sustained, better(1))
	t.add("POST to running process", ourLatency, "adnanh/webhook", latency, within(3))

	h, listener := l.ourHooks()
	growth := peakGrowth(h.pids(), func() {
		l.untilRunning("hook", func() { check(listener.post("quick", payload(largestBody))) })
	})
	t.add("Memory for a 25 MiB payload", growth, "its size", figure{largestBody >> 20, mebibytes}, within(3))
}
