package result

import (
	"reflect"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	got, err := Parse([]byte("\ufeff{\"verdict\": \"reject\", \"title\": \" two\\nlines \",\r\n" +
		`"summary": null, "comments": [{"path": "./a.go", "line": 3, "body": "b"}]}` + "\r\n"))
	want := File{Verdict: Reject, Title: "two lines", Comments: []Comment{{Path: "a.go", Line: 3, Body: "b"}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for file, cause := range map[string]string{
		"":                                       "not a JSON object",
		"null":                                   "not a JSON object",
		"{\n\"title\": private}":                 "line 2 is not valid JSON",
		`{"title": "private`:                     "ends in the middle",
		`{"title": 7}`:                           "title has the wrong type",
		`{"private": "failed"}`:                  "unknown field",
		`{"verdict": "private"}`:                 "verdict is unknown",
		`{} {"verdict": "failed"}`:               "something follows",
		`{"comments": [{"path": "../private"}]}`: "comments[0].path",
		`{"comments": [{"line": -1}]}`:           "comments[0].line",
	} {
		if _, err := Parse([]byte(file)); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "private") {
			t.Errorf("%q gives %v", file, err)
		}
	}
}

func TestTheExampleInHelpIsValid(t *testing.T) {
	help := Help("/result.json")
	if _, err := Parse([]byte(help[strings.Index(help, "{") : strings.LastIndex(help, "}")+1])); err != nil {
		t.Error(err)
	}
}

func TestEndOfOutput(t *testing.T) {
	for log, want := range map[string]string{
		"":                                  "",
		"a\n[harness] a note\n  b\xff\n\n":  "a\n  b\uFFFD",
		strings.Repeat("line\n", 5000):      strings.Repeat("line\n", 19) + "line",
		strings.Repeat("x", 9000) + "\nend": "end",
		strings.Repeat("x", 9000):           strings.Repeat("x", answerBytes),
	} {
		if got, err := EndOfOutput(strings.NewReader(log), int64(len(log))); got != want || err != nil {
			t.Errorf("%.20q gives %.40q, %v", log, got, err)
		}
	}
}
