package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"harness/e2e/rig"
)

func TestWebhookMatchAndExcludeChooseTheHarnesses(t *testing.T) {
	t.Parallel()
	f := startForge(t, "github", `events = ["pull_request", "ping"]`+
		forgeJob("opened")+`match = { action = ["opened"], number = [1, 2] }`+
		forgeJob("people")+`exclude = { sender = ["my-bot[bot]"], draft = [true], fork = [true] }`)
	for _, c := range []struct {
		event, body string
		want        []string
	}{
		{"pull_request", pullRequest(1), []string{"opened", "people"}},
		{"pull_request", pullRequest(3), []string{"people"}},
		{"pull_request", pullRequest(1, "opened", "closed"), []string{"people"}},
		{"pull_request", pullRequest(1, "Alice", "My-Bot[bot]"), []string{"opened"}},
		{"pull_request", pullRequest(2, `"draft":false`, `"draft":true`), []string{"opened"}},
		{"pull_request", pullRequest(3, `7,"full_name":"stump.wtf`, `8,"full_name":"stranger`), nil},
		{"push", forgePush, nil},
		{"ping", pullRequest(1), nil},
	} {
		decision := "fired"
		if c.want == nil {
			decision = "ignored"
		}
		if reply := f.want(f.request(c.event, "", c.body), http.StatusAccepted, decision); !slices.Equal(reply.fired(), c.want) || reply.Firings == nil {
			t.Errorf("%s fired %q, want %q:\n%s", c.event, reply.fired(), c.want, c.body)
		}
	}
	if runs := f.Runs(""); len(runs) != 6 {
		t.Errorf("%d records, want 6", len(runs))
	}
}

func TestWebhookDuplicatesAreKnownAcrossRestarts(t *testing.T) {
	t.Parallel()
	f := startForge(t, "github", forgeJob("job"))
	for _, decision := range []string{"fired", "duplicate"} {
		f.want(f.request("push", "same", forgePush), http.StatusAccepted, decision)
		f.want(f.request("push", "{not an id}", forgePush), http.StatusAccepted, decision)
	}
	f.WaitRun("job", 2, "success")
	f.KillController()
	f.client.CloseIdleConnections()
	f.want(f.request("push", "same", forgePush), http.StatusAccepted, "duplicate")
	f.Stop()
	f.start("")
	f.want(f.request("push", "same", forgePush), http.StatusAccepted, "duplicate")
	if runs := f.Runs("job"); len(runs) != 2 {
		t.Errorf("the records are %+v", runs)
	}
}

func TestWebhookRefusedForAFullQueueCanBeSentAgain(t *testing.T) {
	t.Parallel()
	f := startForge(t, "github", gatedForgeJob("job", "{{event.number}}")+"max_queue = 1")
	f.fire("pull_request", pullRequest(1))
	f.WaitRun("job", 1, "running")
	f.fire("pull_request", pullRequest(2))
	if reply := f.want(f.request("pull_request", "third", pullRequest(3)), http.StatusServiceUnavailable, ""); reply.RetryAfter == "" {
		t.Error("there is no Retry-After")
	}
	f.Write("gate", "")
	f.WaitRun("job", 2, "success")
	f.want(f.request("pull_request", "third", pullRequest(3)), http.StatusAccepted, "fired")
	wantRendered(t, f.Rig, "job", 3, "3")
}

func TestWebhookBadInputGetsItsReply(t *testing.T) {
	t.Parallel()
	other := func(name, more string) string {
		return fmt.Sprintf("\n[webhook.%s]\nverify = \"github\"\nsecret = \"${SECRET}\"\nenv_file = \"~/forge.env\"\n%s", name, more)
	}
	job := strings.Replace(forgeJob("job", "{{event.repo?}}", "{{event.action?}}"), `"webhook.ci"`, `"webhook.ci", "webhook.off"`, 1)
	f := startForge(t, "github", `max_body = "1MiB"`+other("off", "enabled = false")+other("idle", "")+job)

	changed := func(body string, change func(*http.Request)) *http.Request {
		req := f.request("push", "", body)
		change(req)
		return req
	}
	f.want(changed(forgePush, func(r *http.Request) { r.Header.Del("X-Hub-Signature-256") }), http.StatusUnauthorized, "")
	f.want(changed(forgePush, func(r *http.Request) { r.Header = f.request("push", "", "{}").Header }), http.StatusUnauthorized, "")
	f.want(changed(forgePush, func(r *http.Request) { r.Method = http.MethodPut }), http.StatusMethodNotAllowed, "")
	large := strings.Repeat("x", 1<<20+1)
	f.want(f.request("push", "", large), http.StatusRequestEntityTooLarge, "")
	f.want(changed(large, func(r *http.Request) { r.ContentLength = -1 }), http.StatusRequestEntityTooLarge, "")
	var refusals []string
	for _, path := range []string{"/hooks/unknown", "/hooks/off", "/hooks/idle", "/hooks/ci/more", "/"} {
		refusals = append(refusals, f.want(changed(forgePush, func(r *http.Request) { r.URL.Path = path }), http.StatusNotFound, "").Error)
	}
	if len(slices.Compact(refusals)) != 1 {
		t.Errorf("a 404 tells what is declared: %q", refusals)
	}
	if code, _ := scrape(f.Rig, f.url, "/healthz", ""); code != http.StatusOK {
		t.Errorf("/healthz answers %d", code)
	}

	deep := `{"action":"opened","a":` + strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000) + "}"
	notUTF8 := pullRequest(1, "A title", "\xff\xfe", "opened", "open\xffed")
	for i, c := range []struct{ body, repo, action string }{
		{deep, "", ""},
		{notUTF8, "stump.wtf/harness", ""},
		{`{"action":7,"repository":["a/b"],"pull_request":"{\"number\":1}","sender":null}`, "", ""},
		{"", "", ""},
		{large[1:], "", ""},
	} {
		f.fire("push", c.body)
		wantRendered(t, f.Rig, "job", i+1, c.repo, c.action)
		if w := readEventFile(f.Rig, "job", i+1).Webhook; string(w.Body)+w.BodyText+string(w.BodyBase64) != c.body {
			t.Errorf("the event file of body %d does not hold it whole", i+1)
		}
	}
	if got := waitSourceState(f.Rig, "webhook.ci", "listening").Events; got["unauthorized"] != 2 || got["too_large"] != 2 || got["fired"] != 5 {
		t.Errorf("the counts are %v", got)
	}
	waitSourceState(f.Rig, "webhook.off", "disabled")
	waitSourceState(f.Rig, "webhook.idle", "unbound")
}

func TestWebhookFormAndJSONGiveTheSameEvent(t *testing.T) {
	t.Parallel()
	payload := pullRequest(412, "A title", "50% + more & ünïcode")
	form := url.Values{"payload": {payload}}.Encode()
	for verify, signed := range map[string]string{"github": form, "gitea": payload} {
		t.Run(verify, func(t *testing.T) {
			t.Parallel()
			f := startForge(t, verify, forgeJob("job"))
			req := f.request("pull_request", "", form)
			req.Header = f.request("pull_request", "", signed).Header
			req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			f.want(req, http.StatusAccepted, "fired")
			wantTyped(f, 1)
			if body := readEventFile(f.Rig, "job", 1).Webhook.Body; string(body) != payload {
				t.Errorf("the body is %s", body)
			}
		})
	}
}

func TestWebhookVerifiesWhatTheStandardWebhooksLibrarySigns(t *testing.T) {
	t.Parallel()
	const body = `{"type":"build_done","object_kind":"build_done"}`
	secret := "whsec_" + base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	signer, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		t.Fatal(err)
	}
	for _, verify := range []string{"standard-webhooks", "gitlab"} {
		t.Run(verify, func(t *testing.T) {
			t.Parallel()
			f := newForge(t, "")
			f.Write("forge.env", "SECRET="+secret)
			f.start(forgeConfig(verify) + `events = ["build_done"]` + forgeJob("job", "{{event.name}}", "{{event.id}}"))
			signed := func(id string, age time.Duration) *http.Request {
				at := time.Now().Add(-age)
				signature, err := signer.Sign(id, at, []byte(body))
				f.Check(err)
				req := f.request("", "", body)
				req.Header.Set(standardwebhooks.HeaderWebhookID, id)
				req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, fmt.Sprint(at.Unix()))
				req.Header.Set(standardwebhooks.HeaderWebhookSignature, "v1,b2xkIGtleQ== "+signature)
				return req
			}
			f.want(signed("msg_1", time.Minute), http.StatusAccepted, "fired")
			f.want(signed("msg_1", 0), http.StatusAccepted, "duplicate")
			f.want(signed("msg_2", 7*time.Minute), http.StatusUnauthorized, "")
			f.want(signed("msg_2", -7*time.Minute), http.StatusUnauthorized, "")
			renamed := signed("msg_1", 0)
			renamed.Header.Set(standardwebhooks.HeaderWebhookID, "msg_3")
			f.want(renamed, http.StatusUnauthorized, "")
			wantRendered(t, f.Rig, "job", 1, "build_done", "msg_1")
		})
	}
}

func TestTriggersSendSignsForEveryScheme(t *testing.T) {
	t.Parallel()
	f := newForge(t, "")
	f.Write("forge.env", "SECRET="+forgeSecret+"\nSIGNING=whsec_"+base64.StdEncoding.EncodeToString([]byte(forgeSecret)))
	f.Write("payload.json", `{"type":"push","object_kind":"push"}`)
	config, triggers := "[server]\nwebhook_listen = \"127.0.0.1:0\"\n", ""
	schemes := []string{"github", "gitea", "gitlab", "hmac-sha256", "bearer", "standard-webhooks"}
	for _, verify := range schemes {
		more := map[string]string{
			"hmac-sha256": "signature_header = \"X-Proof\"\nsignature_prefix = \"v0=\"\nevent_header = \"X-What\"",
			"bearer":      `event_header = "X-What"`,
		}[verify]
		secret := "SECRET"
		if verify == "standard-webhooks" {
			secret = "SIGNING"
		}
		config += fmt.Sprintf("[webhook.%s]\nverify = %[1]q\nsecret = \"${%s}\"\nenv_file = \"~/forge.env\"\nevents = [\"push\"]\n%s\n", verify, secret, more)
		triggers += fmt.Sprintf(`"webhook.%s",`, verify)
	}
	f.start(config + strings.Replace(forgeJob("job", "{{event.source}}", "{{event.name}}"), `"webhook.ci"`, triggers, 1))
	for i, verify := range schemes {
		args := []string{"triggers", "send", "webhook." + verify, "payload.json"}
		if verify != "standard-webhooks" {
			args = append(args, "--event-name", "push")
		}
		if out, want := f.OK(args...), fmt.Sprintf("job run %d queued\n", i+1); out != want {
			t.Errorf("%s: got %q, want %q", verify, out, want)
		}
		wantRendered(t, f.Rig, "job", i+1, "webhook."+verify, "push")
		if headers := fmt.Sprint(readEventFile(f.Rig, "job", i+1).Webhook.Headers); regexp.MustCompile(`Signature|Proof|` + forgeSecret).MatchString(headers) {
			t.Errorf("%s: the event file holds the proof: %s", verify, headers)
		}
	}
	var reply hookReply
	if f.JSON(&reply, "triggers", "send", "github", "payload.json", "--event-name", "star"); reply.Decision != "ignored" {
		t.Errorf("the reply is %+v", reply)
	}
	if got := f.Run("triggers", "send", "webhook.nope", "payload.json"); got.Code != 1 || !strings.Contains(got.Stderr, "harness triggers") {
		t.Errorf("got %v", got)
	}
	if out := f.OK("triggers"); !regexp.MustCompile(`webhook.github +listening +job .* 1 fired, 1 ignored +http://127.0.0.1:\d+/hooks/github\n`).MatchString(out) {
		t.Errorf("triggers shows:\n%s", out)
	}
}

// writeHookCertificate saves a new key and certificate, and returns a client that trusts only that.
func writeHookCertificate(r *rig.Rig) *http.Client {
	public, private, err := ed25519.GenerateKey(nil)
	r.Check(err)
	template := &x509.Certificate{DNSNames: []string{"hooks.example"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	r.Check(err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	r.Check(err)
	r.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	r.Write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(r.Read("cert.pem")))
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "hooks.example"}}}
}

func TestWebhookAddressCertificateAndSecretApplyOnSave(t *testing.T) {
	t.Parallel()
	f := newForge(t, "github")
	config := forgeConfig("github") + forgeJob("job")
	f.Start(strings.Replace(config, "webhook_listen", "#", 1))
	if s := waitSourceState(f.Rig, "webhook.ci", "down"); !strings.Contains(s.LastError, "webhook_listen") {
		t.Errorf("with no port the error is %q", s.LastError)
	}
	f.Save(config)
	f.url = waitSourceState(f.Rig, "webhook.ci", "listening").URL
	f.fire("push", forgePush)

	old := f.request("push", "", forgePush)
	f.client = writeHookCertificate(f.Rig)
	f.Save(strings.Replace(config, `"127.0.0.1:0"`, "\"localhost:0\"\nwebhook_tls_cert_file = \"~/cert.pem\"\nwebhook_tls_key_file = \"~/key.pem\"", 1))
	f.url = waitSource(f.Rig, "webhook.ci", "to move", func(s triggerSource) bool { return s.URL != "" && !strings.Contains(s.URL, old.Host) }).URL
	f.fire("push", forgePush)
	f.Eventually("the old address to close", func() bool {
		conn, err := net.Dial("tcp", old.Host)
		if err == nil {
			conn.Close()
		}
		return err != nil
	})

	f.client = writeHookCertificate(f.Rig)
	f.Write("forge.env", "SECRET=another-secret\n")
	f.Eventually("the new certificate and secret", func() bool {
		reply, err := f.try(f.request("ping", "", "{}"))
		return err == nil && reply.Status == http.StatusUnauthorized
	})
	f.Write("payload.json", forgePush)
	f.OK("triggers", "send", "webhook.ci", "payload.json")
	f.WaitRun("job", 3, "success")
}

// memoryOf reads a figure of /proc/PID/status, in bytes.
func memoryOf(t *testing.T, pid int, field string) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	found := regexp.MustCompile(field + `:\s+(\d+) kB`).FindSubmatch(status)
	if err != nil || found == nil || rig.Race() {
		t.Skip("memory is measured by /proc, without the race detector")
	}
	kB, _ := strconv.Atoi(string(found[1]))
	return kB << 10
}

func TestWebhookOf25MiBCostsUnderFourTimesItsSize(t *testing.T) {
	t.Parallel()
	const size = 25 << 20
	f := startForge(t, "github", fencedJob("{{event.number}} {{untrusted event.body}}", openFence))
	pid := f.Daemon().ControllerPID
	before := memoryOf(t, pid, "VmRSS")
	body := pullRequest(1, "A body", strings.Repeat("x", size-len(pullRequest(1, "A body", ""))))
	f.fire("pull_request", body)
	f.WaitRun("job", 1, "success")
	// The body is received, joined, and read again for the template. The bound holds even if nothing is collected.
	cost := memoryOf(t, pid, "VmHWM") - before
	t.Logf("the peak was %.1f times the payload", float64(cost)/size)
	if cost > 4*size {
		t.Fail()
	}
}

func TestWebhookOfControlBytesIsStoredAndReplayedInProportion(t *testing.T) {
	t.Parallel()
	const size = 25 << 20
	f := startForge(t, "github", forgeJob("job", "{{event.name}}"))
	f.fire("push", strings.Repeat("\x01", size))
	f.WaitRun("job", 1, "success")
	file := f.Probes("job", 1)[0].Env["HARNESS_EVENT_FILE"]
	if stored := len(f.Read(file)); stored > 2*size {
		t.Errorf("the event file has %d MiB", stored>>20)
	}

	// A new controller starts with a new peak.
	f.KillController()
	pid := f.Daemon().ControllerPID
	before := memoryOf(t, pid, "VmRSS")
	f.OK("trigger", "job", "--event", file, "--wait")
	cost := memoryOf(t, pid, "VmHWM") - before
	t.Logf("the peak was %.1f times the payload", float64(cost)/size)
	if cost > 6*size {
		t.Fail()
	}
}

func TestWebhookSlowSendersHold64MiBAndStarveNobody(t *testing.T) {
	t.Parallel()
	f := startForge(t, "github", forgeJob("job"))
	pid := f.Daemon().ControllerPID
	before := memoryOf(t, pid, "VmRSS")
	host, part := f.request("", "", "").Host, strings.Repeat("x", 8<<20)
	stall := func(declared, sent int) {
		conn, err := net.Dial("tcp", host)
		f.Check(err)
		t.Cleanup(func() { conn.Close() })
		fmt.Fprintf(conn, "POST /hooks/ci HTTP/1.1\r\nHost: x\r\nX-Hub-Signature-256: sha256=%064d\r\nContent-Length: %d\r\n\r\n", 0, declared)
		io.WriteString(conn, part[:sent])
	}
	for range 24 {
		stall(25<<20, len(part))
	}
	for range 250 {
		stall(64<<10, 60<<10)
	}
	waitSource(f.Rig, "webhook.ci", "to cut off the slowest", func(s triggerSource) bool { return s.Events["too_slow"] >= 18+42 })
	// Of 207 MiB that were sent. The allowance is for the connections themselves and for garbage.
	held := memoryOf(t, pid, "VmHWM") - before
	t.Logf("unverified requests took %d MiB", held>>20)
	if held > (64+24)<<20 {
		t.Fail()
	}
	f.fire("push", forgePush)
	f.fire("pull_request", pullRequest(1, "A body", part+part))
}
