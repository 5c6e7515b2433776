package schema

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
)

const testPin = "acme/watcher@0123456789abcdef0123456789abcdef01234567"

func testContext(o Origin) Context {
	files := map[string]string{
		"/cfg/prompt.md": "triage the queue", "/cfg/blank.md": "\uFEFF \n", "/cfg/utf16.md": "\xff\xfeh\x00i\x00", "/cfg/typo.md": "Review\n\n#{{event.nubmer}}\n",
		"/cfg/good.env": "A=b\n", "/cfg/bad.env": "A=b\nhunter2\n", "/pkg/task.md": "from the package",
	}
	return Context{
		Origin: o, Dir: "/cfg", Home: "/home/u", WorkRoot: "/state/work",
		ReadFile: func(path string) ([]byte, error) {
			if text, ok := files[path]; ok {
				return []byte(text), nil
			}
			return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
		},
		Package: func(source string) (*Package, error) {
			if source != testPin {
				return nil, errors.New("it is not installed")
			}
			return &Package{Description: "Watches", Dir: "/pkg", Harness: Table{
				"harness": "command", "argv": []any{"bash", "{{package.dir}}/watch.sh", "{{prompt}}"}, "prompt_file": "/pkg/task.md"}}, nil
		},
	}
}

// table parses TOML in which " | " may stand for a line break.
func table(t testing.TB, text string) Table {
	t.Helper()
	var root Table
	if _, err := toml.Decode(strings.ReplaceAll(text, " | ", "\n"), &root); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return root
}

func valid(t testing.TB, o Origin, keys string) *Harness {
	t.Helper()
	h, problems := DecodeHarness("x", table(t, keys), testContext(o))
	if problems != nil {
		t.Fatalf("%s: %v", keys, problems)
	}
	return h
}

// one requires exactly one problem, placed at the dotted key and holding each of the words.
func one(t *testing.T, problems []Problem, key string, words ...string) {
	t.Helper()
	if len(problems) != 1 {
		t.Fatalf("got %d problems, want one at %s: %v", len(problems), key, problems)
	}
	if got := strings.Join(problems[0].Key, "."); got != key {
		t.Errorf("placed at %s, want %s: %v", got, key, problems[0])
	}
	for _, word := range words {
		if !strings.Contains(problems[0].Message, word) {
			t.Errorf("%q lacks %q", problems[0].Message, word)
		}
	}
}

// refusal is a harness with one fault, which is reported at key with the words.
type refusal struct {
	keys, key string
	words     []string
}

func refused(keys, key string, words ...string) refusal { return refusal{keys, key, words} }

func refuse(t *testing.T, o Origin, cases map[string]refusal) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			_, problems := DecodeHarness("x", table(t, c.keys), testContext(o))
			one(t, problems, strings.TrimSuffix("harness.x."+c.key, "."), slices.Concat(c.words, []string{`harness "x": `})...)
		})
	}
}

const (
	command = `harness = "command" | argv = ["tool"] | `
	job     = command + `schedule = "@daily" | `
	generic = `harness = "generic" | `
	claude  = `harness = "claude-code" | `
	hooked  = claude + `triggers = ["webhook.gh"] | `
)
