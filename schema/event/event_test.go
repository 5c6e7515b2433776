package event

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const (
	sha  = "2eba238e33607c1fa49253182e9fff42baafa1eb"
	pull = `{"action":"opened","pull_request":{"number":412,"title":"T","body":null,"html_url":"https://git.example/o/r/pulls/412",` +
		`"head":{"sha":"` + sha + `","repo":{"full_name":"o/r"}}},"repository":{"full_name":"o/r","html_url":"https://git.example/o/r"},"sender":{"login":"Kim"}}`
	merge = `{"object_kind":"merge_request","project":{"path_with_namespace":"a/b/c","web_url":"https://lab.example/a/b/c"},"user":{"username":"Kim"},` +
		`"object_attributes":{"iid":7,"action":"open","url":"https://lab.example/7","last_commit":{"id":"` + sha + `"},"draft":true,"source_project_id":1,"target_project_id":2}}`
)

var now = time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)

func delivery(scheme Scheme, body string) *Envelope {
	return NewWebhook("webhook.ci", Webhook{Verify: scheme, Event: "pull_request", Delivery: "d-1"}, []byte(body), []string{"kim"}, now)
}

func TestREQ8AValueWithoutItsShapeIsAbsent(t *testing.T) {
	long := strings.Repeat("a", 101)
	for field, changes := range map[string][]string{
		"number": {"412,", `0,`, `-1,`, `4.0,`, `4e2,`, `2147483648,`, `"412",`, `[412],`},
		"action": {`"opened"`, `"Opened"`, `"on-demand"`, `"opened\n"`, `"_x"`, `7`, "\"open\xffed\""},
		"sha":    {sha, strings.ToUpper(sha), sha[1:], sha + "0", strings.Repeat("0", 40), strings.Repeat("0", 64)},
		"repo":   {`"o/r","html`, `"o/r/s","html`, `"o","html`, `"-o/r","html`, `"o/..","html`, `"o/` + long + `","html`, `"o/","html`},
		"url": {
			"https://git.example/o/r/pulls", "http://git.example/p", "https://git.example.evil/p", "https://git.example@evil/p", "https://me@git.example/p",
			"https://git.example:8443/p", "https://git.example/a b", `https://git.example/\u0085`, `https://git.example/\u2028`, "https://git.example/" + strings.Repeat(long, 21),
		},
		"actor": {"Kim", "Kimberly", "\u212aim", "Kim ", "kim[bot]"},
	} {
		for _, change := range changes[1:] {
			e := delivery(Gitea, strings.Replace(pull, changes[0], change, 1))
			for _, other := range []string{"name", "action", "repo", "number", "url", "sha", "actor"} {
				if value, ok := e.Value("event." + other); ok == (other == field) {
					t.Errorf("with a %s of %.40q, %s is %q", field, change, other, value)
				}
			}
		}
	}
}

func TestALargePayloadGivesWhatASmallOneDoes(t *testing.T) {
	for scheme, body := range map[Scheme]string{
		Gitea:  `{"comment":{"body":"/go"},` + strings.Replace(pull[1:], `"head"`, `"base":{"ref":"main"},"labels":[{"name":"a"}],"head"`, 1),
		GitLab: `{"labels":[{"title":"a"}],"ref":"refs/heads/main",` + merge[1:],
	} {
		small, large := delivery(scheme, body), delivery(scheme, `{"pad":"`+strings.Repeat("{[", maxIndexed)+`",`+body[1:])
		for _, field := range Fields {
			a, ok := small.Field(field)
			if b, _ := large.Field(field); a != b || ok == (field == "outcome" || field == "verdict" || scheme == GitLab && field == "command") {
				t.Errorf("%s: %s is %q and then %q", scheme, field, a, b)
			}
		}
	}
}

func TestNestingIsCountedOutsideStringsOnly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, _ := json.Marshal(rapid.StringMatching(`["\\[\]{}a]*`).Draw(t, "text"))
		depth := rapid.IntRange(maxDepth-1, maxDepth+1).Draw(t, "depth")
		body := strings.Repeat("["+string(text)+",", depth) + "0" + strings.Repeat("]", depth)
		if parsePayload(body).isJSON != (depth <= maxDepth) {
			t.Fatalf("wrong about %d levels", depth)
		}
	})
}

func TestDraftAndFork(t *testing.T) {
	for _, c := range []struct {
		scheme            Scheme
		body, draft, fork string
	}{
		{GitHub, pull, "false", "false"},
		{GitHub, strings.Replace(pull, `{"full_name":"o/r"}`, `{"full_name":"o/r","fork":true}`, 1), "false", "false"},
		{GitHub, strings.Replace(pull, `{"full_name":"o/r"}`, `{"full_name":"x/r"}`, 1), "false", "true"},
		{GitHub, strings.Replace(pull, `{"full_name":"o/r"}`, `null`, 1), "false", "true"},
		{GitHub, `{"issue":{"draft":true,"pull_request":{}}}`, "true", ""},
		{GitHub, `{"issue":{"draft":false}}`, "", ""},
		{GitLab, merge, "true", "true"},
		{GitLab, `{"object_kind":"note","merge_request":{"work_in_progress":true,"source_project_id":1,"target_project_id":1}}`, "true", "false"},
		{Bearer, pull, "", ""},
	} {
		e := delivery(c.scheme, c.body)
		draft, _ := e.Field("draft")
		if fork, _ := e.Field("fork"); draft != c.draft || fork != c.fork {
			t.Errorf("draft %q and fork %q for %s", draft, fork, c.body)
		}
	}
}

func TestFires(t *testing.T) {
	failed := NewRun(Run{Harness: "a", Outcome: "failed"}, now)
	for i, c := range []struct {
		e              *Envelope
		match, exclude Filter
		want           bool
	}{
		{delivery(GitHub, pull), Filter{"repo": {"O/R"}, "number": {"1", "412"}}, Filter{"draft": {"true"}}, true},
		{delivery(GitHub, pull), Filter{"repo": {"o/r"}, "action": {"Opened"}}, nil, false},
		{delivery(GitHub, pull), nil, Filter{"draft": {"true"}, "sender": {"kim"}}, false},
		{delivery(GitHub, "{}"), Filter{"action": {""}}, nil, false},
		{delivery(GitHub, "{}"), nil, Filter{"sender": {"kim"}}, true},
		{NewRun(Run{Harness: "a", Outcome: "success"}, now), nil, nil, true},
		{failed, nil, nil, false},
		{failed, Filter{"outcome": {"failed"}}, nil, true},
	} {
		if c.e.Fires(c.match, c.exclude) != c.want {
			t.Errorf("case %d: want %v", i, c.want)
		}
	}
}

func TestValueNeverGivesUntrustedText(t *testing.T) {
	for _, path := range []string{"title", "body", "comment", "ref", "content", "sender", "file"} {
		if value, ok := delivery(GitHub, pull).Value("event." + path); ok {
			t.Errorf("%s is %q", path, value)
		}
	}
	if title := delivery(Bearer, pull).Untrusted("event.title"); title != "" {
		t.Errorf("an opaque source has the title %q", title)
	}
}

func TestOldGiteasSecretStaysOutOfTheEventFile(t *testing.T) {
	for _, pad := range []int{0, maxIndexed} {
		e := delivery(Gitea, ` {"pad":"`+strings.Repeat("x", pad)+`", "secret": "hun\u0074er2", `+pull[1:])
		var file bytes.Buffer
		if e.WriteTo(&file); strings.Contains(file.String(), "er2") || !json.Valid(file.Bytes()) || e.Typed.Number != 412 {
			t.Errorf("with %d bytes before it, the file ends %s", pad, file.Bytes()[pad:])
		}
	}
}

type failer interface{ Fatalf(string, ...any) }

// The patterns of the specification, as a second opinion on shape.go.
var patterns = map[string]*regexp.Regexp{
	"name": regexp.MustCompile(`^[a-z][a-z_]{0,63}$`), "action": regexp.MustCompile(`^[a-z][a-z_]{0,63}$`),
	"repo":   regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}(/[A-Za-z0-9][A-Za-z0-9_.-]{0,99})+$`),
	"number": regexp.MustCompile(`^[1-9][0-9]{0,9}$`), "url": regexp.MustCompile(`^https://[^\pZ\p{Cc}]+$`),
	"sha": regexp.MustCompile(`^[0-9a-f]{40}([0-9a-f]{24})?$`), "actor": regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,39}$`),
	"id": regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}$`), "meta.k": regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}$`),
}

// checkEnvelope holds for any event: its values have their shapes, and its file
// is JSON that reads back as the same event.
func checkEnvelope(t failer, e *Envelope) []byte {
	for name, pattern := range patterns {
		if value, ok := e.Value("event." + name); ok && (strings.HasPrefix(value, "-") || !pattern.MatchString(value)) {
			t.Fatalf("%s is %q", name, value)
		}
	}
	var file, again bytes.Buffer
	if n, err := e.WriteTo(&file); err != nil || n != int64(file.Len()) {
		t.Fatalf("wrote %d of %d bytes: %v", n, file.Len(), err)
	}
	read, err := Read(file.Bytes())
	if err != nil || !reflect.DeepEqual(read.Typed, e.Typed) || read.Untrusted("event.title") != e.Untrusted("event.title") {
		t.Fatalf("read %+v, %v from %s", read, err, &file)
	}
	if _, err := read.WriteTo(&again); err != nil || !json.Valid(again.Bytes()) {
		t.Fatalf("wrote it again as %s, %v", &again, err)
	}
	return file.Bytes()
}

func TestREQ8NoTypedValueBeginsWithADash(t *testing.T) {
	values := regexp.MustCompile(`:("[^"]*"|\d+)`)
	rapid.Check(t, func(t *rapid.T) {
		hostile := rapid.OneOf(rapid.StringMatching(`-{0,2}[a-cA0-2_./: -]{0,6}\n?`), rapid.String())
		body := values.ReplaceAllStringFunc(pull[:len(pull)-1]+","+merge[1:], func(old string) string {
			text := hostile.Draw(t, "text")
			quoted, _ := json.Marshal(text)
			return rapid.SampledFrom([]string{old, ":" + string(quoted), `:"-` + strings.Trim(old, `:"`) + `"`, ":-5"}).Draw(t, "value")
		})
		scheme, text := rapid.SampledFrom(Schemes).Draw(t, "scheme"), hostile.Draw(t, "header")
		sender, _ := delivery(scheme, body).Field("sender")
		checkEnvelope(t, NewWebhook("webhook.ci", Webhook{Verify: scheme, Event: text, Delivery: text}, []byte(body), []string{sender}, now))
		c := NewChannel("channel.c", Channel{Meta: map[string]string{"k": text}}, now)
		if checkEnvelope(t, c); (c.Typed.Meta["k"] != "") != patterns["meta.k"].MatchString(text) {
			t.Fatalf("meta %q gave %q", text, c.Typed.Meta)
		}
	})
}

func FuzzExtract(f *testing.F) {
	for _, body := range []string{pull, merge, "", "\xff", `"x"`, byteOrderMark + pull, "a\x00\"\u2028", strings.Repeat("[", 200) + strings.Repeat("]", 200), "x" + strings.Repeat("é", chunk)} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		checkEnvelope(t, delivery(Gitea, body))
		checkEnvelope(t, delivery(GitLab, body))
		var file struct{ Webhook map[string]json.RawMessage }
		json.Unmarshal(checkEnvelope(t, delivery(StandardWebhooks, body)), &file)
		var text string
		var binary []byte
		json.Unmarshal(file.Webhook["body_text"], &text)
		json.Unmarshal(file.Webhook["body_base64"], &binary)
		got := string(file.Webhook["body"]) + text + string(binary)
		if got != body && got != strings.TrimSpace(strings.TrimPrefix(body, byteOrderMark)) {
			t.Fatalf("the file holds %q", got)
		}
	})
}

func FuzzReplay(f *testing.F) {
	f.Add(checkEnvelope(f, delivery(GitHub, pull)))
	f.Add(checkEnvelope(f, NewRun(Run{Harness: "a"}, now)))
	f.Add([]byte(`{"version":1,"kind":"channel","source":"channel.c","event_id":"-x","typed":{"repo":"-y"},"channel":{"meta":{"k":"-z"}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if e, err := Replay(data, func(string) (Scheme, []string, bool) { return GitHub, []string{"kim"}, true }); err == nil {
			checkEnvelope(t, e)
		}
	})
}

func TestReplayGoesByTheSourceAsItIsNow(t *testing.T) {
	file := checkEnvelope(t, delivery(GitHub, pull))
	e, err := Replay(file, func(string) (Scheme, []string, bool) { return Bearer, nil, true })
	if err != nil || !reflect.DeepEqual(e.Typed, Typed{Name: "pull_request"}) || e.EventID != "d-1" || !e.ReceivedAt.Equal(now) {
		t.Errorf("got %+v, %v", e, err)
	}
	bad := map[string]string{
		`[]`: "not an event file",
		`{"version":1,"kind":"webhook","source":"channel.c","webhook":{}}`:                      "webhook.NAME",
		`{"version":1,"kind":"webhook","source":"webhook.c"}`:                                   `"webhook" object`,
		`{"version":1,"kind":"webhook","source":"webhook.c",` + "\n" + `"webhook":{"event":1}}`: "line 2 of the event file: webhook.event has",
		`{"version":1,"received_at":"noon"}`:                                                    "received_at",
	}
	for data, says := range bad {
		if _, err := Replay([]byte(data), nil); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("%s: got %v", data, err)
		}
	}
}

func TestALargeBodyIsNotCopied(t *testing.T) {
	lines := strings.Repeat(`a line\n`, 1<<17)
	for _, body := range [][]byte{[]byte(`{"log":"` + lines + `",` + pull[1:]), []byte(lines)} {
		file := checkEnvelope(t, delivery(GitHub, string(body)))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		// Text is escaped a piece at a time, which under the race detector leaves garbage.
		if e := NewWebhook("webhook.ci", Webhook{Verify: GitHub}, body, nil, now); e.Webhook.payload.isJSON {
			e.WriteTo(io.Discard)
		}
		Read(file)
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > uint64(len(body)/4) {
			t.Errorf("a body of %d bytes took %d more", len(body), after.TotalAlloc-before.TotalAlloc)
		}
	}
}

func TestAnEventFileIsInProportionToItsBody(t *testing.T) {
	const size = 1 << 20
	for _, c := range []struct{ body, member string }{
		{strings.Repeat("\x01", size), "body_base64"},
		{strings.Repeat("\x01abc", size/4), "body_base64"},
		{strings.Repeat("\xff", size), "body_base64"},
		{strings.Repeat("\x1b[1mbold text\n", size/14), "body_text"},
		{strings.Repeat("<&>", size/3), "body_text"},
		{strings.Repeat("\n", size), "body_text"},
		{`{"type":"` + strings.Repeat("<", size) + `"}`, "body"},
	} {
		file := checkEnvelope(t, delivery(StandardWebhooks, c.body))
		if len(file) > 2*size+1024 || !bytes.Contains(file, []byte(`"`+c.member+`":`)) {
			t.Errorf("%.20q gives a file of %d bytes: %.400s", c.body, len(file), file)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Replay(file, func(string) (Scheme, []string, bool) { return StandardWebhooks, nil, true })
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; err != nil || took > 2*size {
			t.Errorf("replaying %.20q took %d bytes, %v", c.body, took, err)
		}
	}
}

func TestControlBytesThatRelease010WroteAsTextStillRead(t *testing.T) {
	const member = `"body_text":"\u0001\u0001\u003c"`
	e, err := Read([]byte(`{"version":1,"kind":"webhook","source":"webhook.c","typed":{},"webhook":{` + member + `}}`))
	if err != nil {
		t.Fatal(err)
	}
	var file strings.Builder
	if _, err := e.WriteTo(&file); err != nil || !strings.Contains(file.String(), member) {
		t.Errorf("wrote it again as %s, %v", &file, err)
	}
}
