package envfile

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
)

func TestValuesArriveWhole(t *testing.T) {
	const file = `# a comment
 ; another, with A=1

DOLLAR=ab$CD9x
HASH=a#b
LEADING=#b
  export  SPACED = two words   # why
EMPTY=
NOTHING= # only a comment
EQUALS=a=b==
SINGLE=' a "b" \n # c '
DOUBLE="/x:$PATH \"q\" \\ \n" # after
INNER=it's
PEM="one
two"
export=named export
ACCENT=café
TWICE=first
TWICE=last`
	want := map[string]string{
		"DOLLAR": "ab$CD9x", "HASH": "a#b", "LEADING": "#b", "SPACED": "two words", "EMPTY": "", "NOTHING": "", "EQUALS": "a=b==",
		"SINGLE": ` a "b" \n # c `, "DOUBLE": `/x:$PATH "q" \ \n`, "INNER": "it's", "PEM": "one\ntwo", "export": "named export", "ACCENT": "café", "TWICE": "last",
	}
	for name, text := range map[string]string{"clean": file + "\n", "no final newline": file, "CR only": strings.ReplaceAll(file, "\n", "\r"),
		"BOM and CRLF": "\uFEFF" + strings.ReplaceAll(file, "\n", "\r\n") + " \r\n"} {
		if got, err := Parse([]byte(text)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestErrorsGiveTheLineAndNoValue(t *testing.T) {
	for text, line := range map[string]int{
		"A=1\nhunter2\n": 2, "A='x\ny'\n\n1B=hunter2": 4, "A=1\nB=\"hunter2\nC=3": 2, `A="x"hunter2`: 1, "=hunter2": 1, "\xff\xfeA\x00=\x00": 1,
	} {
		_, err := Parse([]byte(text))
		if fault, ok := errors.AsType[*Error](err); !ok || fault.Line != line || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want an error on line %d", text, err, line)
		}
	}
}

func TestReferencesThatOtherReadersExpandAreFound(t *testing.T) {
	const file = `APP=shop
; MAIL=${APP}
PEM="one
two"
BRACED="${APP}"
BARE=$APP/x
DEFAULT=${OTHER:-1}
PATH=/x:$PATH
PASSWORD=ab$CD9x${
LITERAL='${APP}'
TWICE=${APP}
TWICE=plain`
	var got []string
	for _, a := range Unexpanded([]byte(file)) {
		got = append(got, fmt.Sprint(a.Name, ":", a.Line))
	}
	if want := "BRACED:5 BARE:6 DEFAULT:7 PATH:8"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestExpand(t *testing.T) {
	vars := map[string]string{"A": "${B}", "B": "b", "BLANK": ""}
	if got, err := Expand("Bearer ${A}-${B} $B $", vars); err != nil || got != "Bearer ${B}-b $B $" {
		t.Errorf("got %q, %v", got, err)
	}
	for _, text := range []string{"${MISSING}", "${BLANK}", "${A", "${}", "${A:-x}"} {
		if got, err := Expand(text, vars); err == nil {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"A=b\nexport C='d' # e\n", "A=\"x\\\"\ny\"", "\uFEFFA=a#b\r\n"} {
		f.Add(seed)
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	f.Fuzz(func(t *testing.T, text string) {
		vars, _ := Parse([]byte(text))
		for name, value := range vars {
			if !isName(name) || strings.Contains(value, "\x00") {
				t.Fatalf("no process can be given %q=%q", name, value)
			}
		}
		if strings.ContainsAny(text, "\x00\r") {
			return
		}
		if got, err := Parse([]byte(`A="` + quote.Replace(text) + `"`)); err != nil || got["A"] != text {
			t.Fatalf("%q in quotes came back as %q, %v", text, got["A"], err)
		}
	})
}
