package spec

import (
	"maps"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"harness/schema"
)

func TestEveryErrorOfAFileIsLocated(t *testing.T) {
	const text = `[harness.a]
harness = "claude-code"
prompt = """
[not.a.table]
modell = 1
"""
  modell = "x"

[harness.b]
harness = "command

[harness."c.é"]
harness = "command"
argv = ["x"]
env = { "é" = "1", B = 2 }
`
	for name, saved := range map[string]string{"clean": text, "windows": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.write("harness.toml", saved)
			errs := Load(s.Options, nil).Errors
			var all []string
			for _, p := range errs {
				all = append(all, strings.TrimPrefix(p.Error(), s.Global))
			}
			for _, want := range []string{
				`:7:3: harness "a": unknown key "modell"; did you mean "model"?`,
				`:10:19: harness "b": strings cannot contain newlines; close the quote`,
				`:12:1: harness "c.é":`, `:15:20: harness "c.é": env.B:`,
			} {
				if !strings.Contains(strings.Join(all, "\n"), want) {
					t.Errorf("no %s in\n%s", want, strings.Join(all, "\n"))
				}
			}
		})
	}
}

func TestASyntaxErrorQuotesNoValue(t *testing.T) {
	for _, value := range []string{
		"hunter", "true_hunter", "0987654321", "987654321_", "98765432109876543210987", "0987654.5", "987654.e", "987654e9999",
		"987654_.5", "9876-54-32", "0x987654g", "0b1987654", "-0x987654", "+inhunter", `"hunter\uZ"`, `"hunter\xZ"`, `"hunter\U1"`,
	} {
		_, p := Parse("f", []byte("[harness.a]\nenv = { TOKEN = "+value+" }\n"))
		if p == nil || p.Line != 2 || strings.Contains(p.Message, "hunter") || strings.Contains(p.Message, "9876") {
			t.Errorf("%s: %v", value, p)
		}
	}
}

func TestSyntaxErrorsComeWithAFix(t *testing.T) {
	for line, want := range map[string]string{
		`harness = "command`:        ":2:19: harness \"a\": strings cannot contain newlines; close the quote",
		`harness = “command”`:       "use straight quotes",
		`workdir = "C:\Users"`:      "double the backslash",
		`harness = command`:         ":2:11: harness \"a\": expected a value, but found text without quotes; text and durations need quotes",
		`enabled = True`:            "true or false, in lower case",
		`timeout = 5m`:              "durations need quotes",
		"```":                       "remove the Markdown fence",
		"a = 1\rb = 2":              "lone carriage return",
		`<<<<<<< HEAD`:              "resolve the merge conflict",
		"harness\u00a0= 1":          "invisible character",
		`argv = ["a" "b"]`:          "missing comma",
		`harness: "command"`:        "key = value",
		"a = 1\na = 2":              ":3:",
		"[harness.b]\n[harness.a]":  "defined; remove or rename one of the two",
		"description = \"caf\xe9\"": "save the file as UTF-8",
	} {
		if _, p := Parse("f", []byte("[harness.a]\n"+line+"\n")); p == nil || !strings.Contains(p.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, p, want)
		}
	}
}

func TestAMultiLineStringHasNoCarriageReturns(t *testing.T) {
	root, p := Parse("f", []byte("a = \"\"\"\r\none\r\ntwo\\r\r\n\"\"\"\r\n"))
	if p != nil || root["a"] != "one\ntwo\r\n" {
		t.Errorf("got %q, %v", root["a"], p)
	}
}

func TestWhatIsNoConfigFileIsRefused(t *testing.T) {
	s := newSite(t)
	s.write("harness.toml", resident("a", "1"))
	s.write("harness_d/big.toml", "")
	s.must(os.Truncate(s.path("harness_d/big.toml"), maxConfig+1))
	s.link("nowhere", "harness_d/dangling.toml")
	s.write("harness_d/deep.toml", "\na = "+strings.Repeat("[", 1<<20))
	s.must(os.Mkdir(s.path("harness_d/dir.toml"), 0o700))
	s.must(syscall.Mkfifo(s.path("harness_d/fifo.toml"), 0o600))
	s.link("loop.toml", "harness_d/loop.toml")
	s.write("harness_d/prompt.toml", "[harness.p]\nharness = \"codex\"\nprompt_file = \"fifo.toml\"\n")
	s.expect(Load(s.Options, nil), "a", "larger than the limit of 16 MiB", "is a link to nowhere", "deep.toml:2:37: tables or arrays are nested",
		"it is a directory", "it is a pipe", "symbolic links", "prompt.toml:3:1: harness \"p\": prompt_file: cannot read")
}

// Validating table by table must never accept or read anything differently from the parser.
func TestSplittingAFileKeepsItsMeaning(t *testing.T) {
	lines := []string{
		"[harness.a]", " [harness.b]", "[harness.'a']", "[harness.a.env]", "[harness]", "[[harness.a]]", "[server]", "[server.x]", "[harness.\"\"]",
		"k = 1", "j.k = 2", "a = {}", "harness.a.k = 1", "s = '''", "'''", "v = [", "]", "# [harness.c]", "k = 1 [harness.d]", "\ufeff[harness.e]", "",
	}
	rapid.Check(t, func(t *rapid.T) {
		text := "\n" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(lines), 0, 6).Draw(t, "lines"), "\n")
		want, wholeProblem := excerpt{text: text}.parse()
		got, valid := schema.Table{}, true
		for _, e := range split("", text) {
			root, problem := e.parse()
			valid = valid && problem == nil
			for name, value := range root {
				if section, ok := got[name].(schema.Table); ok {
					maps.Copy(section, value.(schema.Table))
				} else {
					got[name] = value
				}
			}
		}
		if valid != (wholeProblem == nil) || valid && len(want)+len(got) > 0 && !reflect.DeepEqual(got, want) {
			t.Fatalf("whole: %v (%v), split: %v (valid: %v)", want, wholeProblem, got, valid)
		}
	})
}
