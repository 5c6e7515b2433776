package notify

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"

	"harness/schema"
	"harness/spec"
)

// chat is a sender and the server that it posts to, in a bubble whose clock the test moves.
type chat struct {
	*Sender
	t      *testing.T
	outbox string

	mu    sync.Mutex
	down  bool
	hangs bool
	texts []string
}

func inChat(t *testing.T, test func(c *chat)) {
	defer func(usual http.RoundTripper) { http.DefaultTransport = usual }(http.DefaultTransport)
	synctest.Test(t, func(t *testing.T) {
		c := &chat{t: t, outbox: filepath.Join(t.TempDir(), "outbox.json")}
		http.DefaultTransport = c
		c.restart()
		defer func() { c.Close() }()
		test(c)
	})
}

func (c *chat) RoundTrip(req *http.Request) (*http.Response, error) {
	c.mu.Lock()
	down, hangs := c.down, c.hangs
	var p payload
	if json.NewDecoder(req.Body).Decode(&p) == nil && !down && !hangs {
		c.texts = append(c.texts, p.Text)
	}
	c.mu.Unlock()
	if hangs {
		<-req.Context().Done()
	}
	if down || hangs {
		return nil, errors.New("no route")
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func (c *chat) set(down, hangs bool) {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down, c.hangs = down, hangs
}

func declared(def schema.Notify) *spec.Snapshot {
	def.Name, def.On = "chat", []schema.Alert{schema.AlertFailed, schema.AlertRecovered, schema.AlertConfigError}
	return &spec.Snapshot{Secrets: []string{"hunter2-secret"}, Notifiers: map[string]*spec.Notify{"chat": {Notify: &def, Target: "https://chat.test/private-path"}}}
}

func (c *chat) restart() {
	if c.Sender != nil {
		c.Close()
	}
	c.Sender = New(c.outbox, logr.Discard())
	c.Apply(declared(schema.Notify{}))
}

func (c *chat) say(alert schema.Alert, harness, text string) {
	c.Send(Message{Alert: alert, Harness: harness, Text: text})
	synctest.Wait()
}

// want checks what has arrived since the last time, once d has passed.
func (c *chat) want(d time.Duration, want ...string) {
	c.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(c.texts, want) {
		c.t.Fatalf("got %q, want %q", c.texts, want)
	}
	c.texts = nil
}

func TestRepeatsAreFoldedAndNoneIsLost(t *testing.T) {
	inChat(t, func(c *chat) {
		for i := 1; i <= 4; i++ {
			c.say(schema.AlertFailed, "a", fmt.Sprint("a", i))
		}
		c.say(schema.AlertFailed, "b", "b1")
		c.say(schema.AlertMissed, "b", "not asked for")
		c.say(schema.AlertConfigError, "", "one place")
		c.say(schema.AlertConfigError, "", "another")
		c.want(foldWindow-time.Second, "a1", "b1", "one place", "another")
		c.restart()
		c.want(time.Second, "a4 (the latest of 3)")
		c.want(foldWindow)
		c.say(schema.AlertFailed, "a", "a5")
		c.want(0, "a5")
	})
}

func TestTheLastWordIsTheTrueOne(t *testing.T) {
	inChat(t, func(c *chat) {
		c.say(schema.AlertFailed, "a", "1")
		c.set(true, false)
		c.say(schema.AlertFailed, "a", "2")
		c.say(schema.AlertRecovered, "a", "3")
		c.say(schema.AlertFailed, "a", "4")
		c.set(false, false)
		c.want(time.Minute, "1", "2", "3", "4")
	})
}

func TestAFailedDeliveryIsShownAndRetried(t *testing.T) {
	inChat(t, func(c *chat) {
		c.set(false, true)
		c.say(schema.AlertFailed, "a", "<!channel> & hunter2-secret")
		c.want(sendTimeout)
		c.restart()
		c.set(true, false)
		if n := c.Notifiers()[0]; n.Pending != 1 || !strings.Contains(n.LastError, "no answer") {
			t.Errorf("the status is %+v", n)
		}
		c.want(time.Hour)
		if n := c.Notifiers()[0]; n.LastError != "no route" {
			t.Errorf("the status is %+v", n)
		}
		c.set(false, false)
		c.Apply(declared(schema.Notify{Description: "edited"}))
		c.want(0, "&lt;!channel&gt; &amp; [REDACTED]")
		if n := c.Notifiers()[0]; n.Pending != 0 || n.LastError != "" || n.LastSent.IsZero() {
			t.Errorf("the status is %+v", n)
		}
	})
}

func TestAnOutboxThatCannotBeReadIsNotOverwritten(t *testing.T) {
	for content, keptAs := range map[string]string{
		`{"version":1,"notif`: ".damaged-*", `{"version":1,"notifiers":{"chat":null}}`: ".damaged-*", `{"version":2,"notifiers":[]}`: "",
	} {
		inChat(t, func(c *chat) {
			os.WriteFile(c.outbox, []byte(content), 0o600)
			c.restart()
			c.say(schema.AlertFailed, "a", "1")
			c.want(0, "1")
			kept, _ := filepath.Glob(c.outbox + keptAs)
			if data, _ := os.ReadFile(strings.Join(kept, "")); string(data) != content {
				t.Errorf("%s was not kept: %q", content, kept)
			}
		})
	}
}

func TestTheQueueOfANotifierThatIsDownIsBounded(t *testing.T) {
	var q queue
	for i := range maxPending + 1 {
		if q.add(Message{Harness: fmt.Sprint(i)}, time.Now()) != (i == maxPending) {
			t.Fatalf("wrong about room for %d", i)
		}
	}
	if q.pending() != maxPending || q.Entries[0].Harness != "1" {
		t.Errorf("%d wait, from %s", q.pending(), q.Entries[0].Harness)
	}
}

func TestAProgramGetsItsDirectoryAndEnvironment(t *testing.T) {
	to := &spec.Notify{Dir: t.TempDir(), Env: map[string]string{"OUT": "got"}, Notify: &schema.Notify{Argv: []string{"sh", "-c", `cat > "$OUT"; echo private >&2; exit 3`}}}
	err := deliver(t.Context(), to, payload{Message{Alert: schema.AlertFailed, Text: "a & b"}, 1})
	var got payload
	data, _ := os.ReadFile(filepath.Join(to.Dir, "got"))
	if json.Unmarshal(data, &got); fmt.Sprint(err) != "sh: exit status 3" || got.Text != "a & b" {
		t.Errorf("got %s, %v", data, err)
	}
}
