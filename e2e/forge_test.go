package e2e

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"harness/e2e/rig"
)

const (
	forgeSecret = "correct-horse-battery"
	forgeSHA    = "2eba238e33607c1fa49253182e9fff42baafa1eb"
)

// forgeConfig declares webhook.ci. What is appended goes on in its table.
func forgeConfig(verify string) string {
	return `[server]
webhook_listen = "127.0.0.1:0"
[webhook.ci]
secret = "${SECRET}"
env_file = "~/forge.env"
verify = "` + verify + "\"\n"
}

// forgeJob declares a job of webhook.ci that records args in a file of its own
// name. What is appended goes on in its table.
func forgeJob(name string, args ...string) string {
	argv, _ := json.Marshal(append([]string{"probe", "record=" + name, "--"}, args...))
	return fmt.Sprintf("\n[harness.%s]\nharness = \"command\"\nargv = %s\ntriggers = [\"webhook.ci\"]\n", name, argv)
}

// gatedForgeJob is forgeJob for runs that last until there is a file named gate.
func gatedForgeJob(name string, args ...string) string {
	return strings.Replace(forgeJob(name, args...), `"--"`, `"await=gate","--"`, 1)
}

// forge plays the sender of webhook.ci, by the forges' own descriptions.
type forge struct {
	*rig.Rig
	t      *testing.T
	verify string
	url    string
	client *http.Client
	sent   atomic.Int64
}

func newForge(t *testing.T, verify string) *forge { return forgeOn(t, rig.New(t), verify) }

func forgeOn(t *testing.T, r *rig.Rig, verify string) *forge {
	f := &forge{Rig: r, t: t, verify: verify, client: &http.Client{Timeout: rig.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 8}}}
	t.Cleanup(f.client.CloseIdleConnections)
	f.Write("forge.env", "SECRET="+forgeSecret+"\n")
	return f
}

func startForge(t *testing.T, verify, config string) *forge {
	t.Helper()
	f := newForge(t, verify)
	f.start(forgeConfig(verify) + config)
	return f
}

func (f *forge) start(config string) {
	f.t.Helper()
	f.Start(config)
	if problems := f.Daemon().ConfigErrors; len(problems) > 0 {
		f.t.Fatalf("the config has errors: %v", problems)
	}
	f.url = f.Listener("webhook") + "/hooks/ci"
}

// request is a signed delivery. An empty id stands for a fresh one.
func (f *forge) request(event, id, body string) *http.Request {
	req, err := http.NewRequest(http.MethodPost, f.url, strings.NewReader(body))
	f.Check(err)
	id = cmp.Or(id, fmt.Sprint("delivery-", f.sent.Add(1)))
	mac := hmac.New(sha256.New, []byte(forgeSecret))
	io.WriteString(mac, body)
	signature := hex.EncodeToString(mac.Sum(nil))
	headers := map[string][]string{
		"github": {"X-Hub-Signature-256", "sha256=" + signature, "X-GitHub-Event", event, "X-GitHub-Delivery", id},
		"gitea":  {"X-Gitea-Signature", signature, "X-Gitea-Event", event, "X-Gitea-Delivery", id},
		"gitlab": {"X-Gitlab-Token", forgeSecret, "X-Gitlab-Event", event, "Idempotency-Key", id},
		"bearer": {"Authorization", "Bearer " + forgeSecret},
	}[f.verify]
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	req.Header.Set("Content-Type", "application/json")
	return req
}

type hookReply struct {
	Status                   int
	RetryAfter               string
	Webhook, Decision, Error string
	EventID                  string `json:"event_id"`
	Firings                  []struct {
		Harness, Decision string
		RunID             int `json:"run_id"`
	}
}

func (r hookReply) fired() (names []string) {
	for _, firing := range r.Firings {
		names = append(names, firing.Harness)
	}
	return names
}

func (f *forge) try(req *http.Request) (reply hookReply, err error) {
	resp, err := f.client.Do(req)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	reply.Status, reply.RetryAfter = resp.StatusCode, resp.Header.Get("Retry-After")
	return reply, json.NewDecoder(resp.Body).Decode(&reply)
}

// want makes a request that must get a status and, with a 202, a decision.
func (f *forge) want(req *http.Request, status int, decision string) hookReply {
	f.t.Helper()
	reply, err := f.try(req)
	f.Check(err)
	if reply.Status != status || reply.Decision != decision || (status != http.StatusAccepted) != (reply.Error != "") {
		f.t.Fatalf("got %+v, want %d %s", reply, status, decision)
	}
	return reply
}

func (f *forge) fire(event, body string) hookReply {
	f.t.Helper()
	return f.want(f.request(event, "", body), http.StatusAccepted, "fired")
}

// pullRequest is a GitHub or Gitea payload, changed by pairs of old and new text.
func pullRequest(number int, changes ...string) string {
	return strings.NewReplacer(changes...).Replace(fmt.Sprintf(`{"action":"opened","number":%[1]d,
"pull_request":{"number":%[1]d,"title":"A title","body":"A body","draft":false,"html_url":"https://git.example/stump.wtf/harness/pulls/%[1]d",
"head":{"sha":%[2]q,"repo":{"id":7,"full_name":"stump.wtf/harness"}}},
"repository":{"full_name":"stump.wtf/harness","html_url":"https://git.example/stump.wtf/harness"},"sender":{"login":"Alice"}}`, number, forgeSHA))
}

const forgePush = `{"ref":"refs/heads/main","after":"` + forgeSHA + `","repository":{"full_name":"stump.wtf/harness"}}`

type eventFile struct {
	Version      int
	Kind, Source string
	EventID      string `json:"event_id"`
	Typed        map[string]any
	Webhook      struct {
		Event, Delivery string
		Headers         map[string]string
		Body            json.RawMessage
		BodyText        string `json:"body_text"`
		BodyBase64      []byte `json:"body_base64"`
	}
	Channel struct {
		Content string
		Meta    map[string]string
	}
}

func eventPath(r *rig.Rig, name string, run int) string {
	return filepath.Join(r.State, "jobs", name, fmt.Sprint(run, ".event.json"))
}

func readEventFile(r *rig.Rig, name string, run int) (e eventFile) {
	r.Check(json.Unmarshal([]byte(r.Read(eventPath(r, name, run))), &e))
	return e
}

// wantRendered waits for a job's nth start, from 1, and checks its arguments.
func wantRendered(t *testing.T, r *rig.Rig, name string, n int, want ...string) {
	t.Helper()
	if got := r.Probes(name, n)[n-1].Args(); !slices.Equal(got, want) {
		t.Fatalf("start %d of %s got %q, want %q", n, name, got, want)
	}
}

type triggerSource struct {
	Name, State, URL string
	LastError        string `json:"last_error"`
	Harnesses        []string
	Events           map[string]int
}

func waitSource(r *rig.Rig, name, what string, done func(triggerSource) bool) (found triggerSource) {
	r.Eventually(name+" "+what, func() bool {
		var sources []triggerSource
		r.JSON(&sources, "triggers")
		i := slices.IndexFunc(sources, func(s triggerSource) bool { return s.Name == name })
		if i >= 0 {
			found = sources[i]
		}
		return i >= 0 && done(found)
	})
	return found
}

func waitSourceState(r *rig.Rig, name, state string) triggerSource {
	return waitSource(r, name, "to be "+state, func(s triggerSource) bool { return s.State == state })
}

// wantUnrecorded fails if a text shows in the API, the metrics, the daemon's
// log, or any state but the event and prompt files of the job.
func wantUnrecorded(t *testing.T, r *rig.Rig, name string, texts ...string) {
	t.Helper()
	places := map[string]string{"the daemon's log": r.DaemonLog(), "doctor": r.Run("doctor", "--json").Stdout}
	for _, path := range []string{"/metrics", "/v1/daemon", "/v1/harnesses", "/v1/harnesses/" + name, "/v1/runs", "/v1/triggers"} {
		_, places[path] = r.API(http.MethodGet, path, "")
	}
	r.Check(filepath.WalkDir(r.State, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() && !strings.HasSuffix(path, ".event.json") && !strings.HasSuffix(path, ".prompt") {
			data, _ := os.ReadFile(path)
			places[path] = string(data)
		}
		return nil
	}))
	if places[filepath.Join(r.State, "runs.db")] == "" {
		t.Error("the run records were not searched")
	}
	for place, content := range places {
		for _, text := range texts {
			if strings.Contains(content, text) {
				t.Errorf("%s holds %q", place, text)
			}
		}
	}
}
