package outbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"

	"harness/runtime/output"
	"harness/schema"
	"harness/spec"
	"harness/status"
	"harness/status/store"
)

// chat is an outbox with one notifier, on a clock that the test moves.
type chat struct {
	*Outbox
	t     *testing.T
	store *store.Store
	now   time.Time
	down  bool
	// received holds each text that was delivered, with its count if that is over 1.
	received []string
}

func newChat(t *testing.T) *chat {
	s, err := store.Open(status.Dir(t.TempDir()), false, logr.Discard())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	c := &chat{t: t, store: s, now: time.Unix(1e9, 0).UTC(), Outbox: New(nil, nil)}
	c.declare()
	return c
}

func (c *chat) declare() {
	on := []schema.Alert{schema.AlertFailed, schema.AlertRecovered, schema.AlertConfigError}
	c.SetNotifiers(map[string]*spec.Notify{"chat": {Notify: &schema.Notify{Name: "chat", On: on}}})
}

// restart goes through the store, as a new controller does.
func (c *chat) restart() {
	tx := c.store.Begin(false)
	c.Save(tx, false)
	err := tx.Commit()
	items, notifiers, readErr := c.store.Outbox()
	if err := errors.Join(err, readErr); err != nil {
		c.t.Fatal(err)
	}
	c.Outbox = New(items, notifiers)
	c.declare()
}

func (c *chat) say(kind schema.Alert, harness, text string) {
	c.Add(status.Alert{Kind: kind, Harness: harness, Text: text, At: c.now})
	c.pass(0)
}

// pass lets time pass, and makes each delivery when the outbox says that it is due.
func (c *chat) pass(d time.Duration) {
	for end := c.now.Add(d); ; {
		due, next := c.TakeDue(c.now)
		for _, delivery := range due {
			c.deliver(delivery)
		}
		switch {
		case len(due) > 0:
		case next.IsZero() || next.After(end):
			c.now = end
			return
		default:
			c.now = next
		}
	}
}

func (c *chat) deliver(d Delivery) {
	if c.down {
		c.Done(d, errors.New("no route"), c.now)
		return
	}
	text := d.Item.Text
	if d.Item.Count > 1 {
		text += fmt.Sprint("×", d.Item.Count)
	}
	c.received = append(c.received, text)
	c.Done(d, nil, c.now)
}

// want checks what has arrived since the last time, once d has passed.
func (c *chat) want(d time.Duration, want ...string) {
	c.t.Helper()
	c.pass(d)
	if !slices.Equal(c.received, want) {
		c.t.Fatalf("got %q, want %q", c.received, want)
	}
	c.received = nil
}

func TestRepeatsAreFoldedAndNoneIsLost(t *testing.T) {
	c := newChat(t)
	for i := 1; i <= 4; i++ {
		c.say(schema.AlertFailed, "a", fmt.Sprint("a", i))
	}
	c.say(schema.AlertFailed, "b", "b1")
	c.say(schema.AlertMissed, "b", "not asked for")
	c.say(schema.AlertConfigError, "", "one place")
	c.say(schema.AlertConfigError, "", "another")
	c.want(foldWindow-time.Second, "a1", "b1", "one place", "another")
	c.restart()
	c.want(time.Second, "a4×3")
	c.restart()
	c.want(foldWindow)
	c.say(schema.AlertFailed, "a", "a5")
	c.want(0, "a5")
}

func TestARecoveryIsSentAfterTheFailuresBeforeIt(t *testing.T) {
	c := newChat(t)
	c.say(schema.AlertFailed, "a", "1")
	c.down = true
	c.say(schema.AlertFailed, "a", "2")
	c.say(schema.AlertRecovered, "a", "3")
	c.say(schema.AlertFailed, "a", "4")
	c.down = false
	c.want(time.Minute, "1", "2", "3", "4")
}

func TestAFailedDeliveryIsShownAndRetried(t *testing.T) {
	c := newChat(t)
	c.down = true
	c.say(schema.AlertFailed, "a", "1")
	c.restart()
	if n := c.Notifiers()[0]; n.Pending != 1 || n.LastError != "no route" {
		t.Errorf("the status is %+v", n)
	}
	c.want(time.Hour)
	c.down = false
	c.declare()
	c.want(0, "1")
	if n := c.Notifiers()[0]; n.Pending != 0 || n.LastError != "" || n.LastSent.IsZero() {
		t.Errorf("the status is %+v", n)
	}
}

func TestTheQueueOfANotifierThatIsDownIsBounded(t *testing.T) {
	c := newChat(t)
	for i := range maxPending + 1 {
		overflowed := c.Add(status.Alert{Kind: schema.AlertFailed, Harness: fmt.Sprint(i), Text: fmt.Sprint(i)})
		if (len(overflowed) > 0) != (i == maxPending) {
			t.Fatalf("wrong about room for %d", i)
		}
	}
	c.pass(0)
	if len(c.received) != maxPending || c.received[0] != "1" {
		t.Errorf("%d arrive, from %s", len(c.received), c.received[0])
	}
}

func TestAPostIsMaskedAndMentionsNobody(t *testing.T) {
	var body []byte
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { body, _ = io.ReadAll(r.Body) }))
	d := Delivery{
		To:   &spec.Notify{Notify: &schema.Notify{}, Target: server.URL + "/private-path"},
		Item: status.OutboxItem{Alert: status.Alert{Text: "<!channel> & hunter2-secret"}, Count: 3},
	}
	err := d.Send(t.Context(), output.NewMasker([]string{"hunter2-secret"}))
	server.Close()
	var got payload
	json.Unmarshal(body, &got)
	if err != nil || got.Text != "&lt;!channel&gt; &amp; [REDACTED] (the latest of 3)" {
		t.Errorf("got %s, %v", body, err)
	}
	if err := d.Send(t.Context(), output.NewMasker(nil)); err == nil || strings.Contains(err.Error(), "private-path") {
		t.Errorf("with the server gone, the error is %v", err)
	}
}

func TestAProgramGetsItsDirectoryAndEnvironment(t *testing.T) {
	argv := []string{"sh", "-c", `cat > "$OUT"; echo private >&2; exit 3`}
	to := &spec.Notify{Dir: t.TempDir(), Env: map[string]string{"OUT": "got"}, Notify: &schema.Notify{Argv: argv}}
	err := Delivery{To: to, Item: status.OutboxItem{Alert: status.Alert{Text: "a & b"}, Count: 1}}.Send(t.Context(), output.NewMasker(nil))
	var got payload
	data, _ := os.ReadFile(filepath.Join(to.Dir, "got"))
	json.Unmarshal(data, &got)
	if fmt.Sprint(err) != "sh: exit status 3" || got.Text != "a & b" {
		t.Errorf("got %s, %v", data, err)
	}
}
