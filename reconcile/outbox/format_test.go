package outbox

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/tidwall/gjson"

	"harness/runtime/output"
	"harness/schema"
	"harness/spec"
	"harness/status"
)

func TestNoFormatLetsTextMentionAnybody(t *testing.T) {
	p := payload{Alert: status.Alert{Text: "<users/all> @all a_b"}, Count: 1}
	for _, c := range []struct {
		format     schema.NotifyFormat
		path, want string
	}{
		{schema.FormatSlack, "text", "&lt;users/all&gt; @\u200ball a_b"},
		{schema.FormatText, "text", "‹users/all› @\u200ball a_b"},
		{schema.FormatDiscord, "content", `\<users/all> @all a\_b`},
		{schema.FormatDiscord, "allowed_mentions", `{"parse":[]}`},
		{schema.FormatTeams, "attachments.0.content.body.0.inlines.0.text", p.Text},
		{schema.FormatTeams, "attachments.0.content.@keys", `["$schema","body","type","version"]`},
	} {
		m, err := encode(c.format, p)
		if got := gjson.GetBytes(m.body, c.path).String(); err != nil || got != c.want {
			t.Errorf("%s: %s is %q (%v), want %q", c.format, c.path, got, err, c.want)
		}
	}
}

func TestALongTextFitsTheService(t *testing.T) {
	for _, character := range []string{"_", "😀"} {
		p := payload{Alert: status.Alert{Text: strings.Repeat(character, 5000)}, Count: 1_000_000}
		discord, _ := encode(schema.FormatDiscord, p)
		content := gjson.GetBytes(discord.body, "content").Str
		if n := len(utf16.Encode([]rune(content))); n > 2000 || !strings.HasSuffix(content, "… (the latest of 1000000)") {
			t.Errorf("Discord gets %d characters: %s", n, content)
		}
		if ntfy, _ := encode(schema.FormatNtfy, p); len(ntfy.body) > 4096 {
			t.Errorf("ntfy gets %d bytes", len(ntfy.body))
		}
	}
}

func TestRetryAfterHoldsTheNotifier(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"30": 30 * time.Second, "2.5": 2500 * time.Millisecond, "Mon, 04 Jan 2027 12:02:00 GMT": 2 * time.Minute,
		"1e99": time.Hour, "Mon, 04 Jan 2027 11:00:00 GMT": 0, "-5": 0, "NaN": 0, "soon": 0,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", "Mon, 04 Jan 2027 12:00:00 GMT")
			w.Header().Set("Retry-After", value)
			w.WriteHeader(http.StatusTooManyRequests)
		}))
		o, now := New(nil, nil), time.Unix(1e9, 0)
		o.SetNotifiers(map[string]*spec.Notify{"chat": {Notify: &schema.Notify{On: []schema.Alert{schema.AlertFailed}}, Target: server.URL}})
		o.Add(status.Alert{Kind: schema.AlertFailed, At: now})
		due, _ := o.TakeDue(now)
		o.Done(due[0], due[0].Send(t.Context(), output.NewMasker(nil)), now)
		server.Close()
		_, next := o.TakeDue(now)
		backedOff := want == 0 && next.Sub(now).Round(time.Second) == time.Second
		if next.Sub(now) != want && !backedOff {
			t.Errorf("after Retry-After: %s the wait is %v, want %v", value, next.Sub(now), want)
		}
	}
}
