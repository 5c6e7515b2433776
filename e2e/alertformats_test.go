package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"harness/e2e/rig"
)

func TestAlertsArriveInTheFormatOfEachService(t *testing.T) {
	t.Parallel()
	var posts sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		posts.Store(req.URL.Path[1:], fmt.Sprintf("%s|%s|%s|%s", req.URL.RawQuery, req.Header.Get("Content-Type"), req.Header.Get("Title"), body))
	}))
	defer server.Close()
	const text = "job (run 1) failed: exited with code 3"
	starts := map[string]string{
		"slack":   `a=1|application/json||{"text":"` + text + `","alert":"failed",`,
		"text":    `a=1|application/json||{"text":"` + text + `"}`,
		"discord": `a=1&wait=true|application/json||{"allowed_mentions":{"parse":[]},"content":"` + text + `"}`,
		"ntfy":    `a=1|text/plain; charset=utf-8|Harness: failed|` + text,
		"teams": `a=1|application/json||{"attachments":[{"content":{"$schema":"http://adaptivecards.io/schemas/adaptive-card.json",` +
			`"body":[{"inlines":[{"text":"` + text + `","type":"TextRun"}],"type":"RichTextBlock"}],"type":"AdaptiveCard","version":"1.2"},` +
			`"contentType":"application/vnd.microsoft.card.adaptive","contentUrl":null}],"type":"message"}`,
	}
	config := manualJob("job", "exit=3", "")
	for format := range starts {
		config += fmt.Sprintf("[notify.%s]\nurl = '%s/%[1]s?a=1'\nformat = '%[1]s'\n", format, server.URL)
	}
	r := rig.New(t)
	r.Start(config)
	r.OK("trigger", "job")
	for format, want := range starts {
		var got any
		r.Eventually("a post as "+format, func() (ok bool) {
			got, ok = posts.Load(format)
			return ok
		})
		if !strings.HasPrefix(got.(string), want) {
			t.Errorf("%s: got %s, want %s", format, got, want)
		}
	}

	r.Save("[notify.x]\nargv = ['probe']\nformat = 'ntfy'\n")
	if result := r.Run("check").String(); !strings.Contains(result, "format is only for url") {
		t.Errorf("a format for a program gives %s", result)
	}
}
