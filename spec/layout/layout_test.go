package layout

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
)

const sample = BOM + `top = 1 # [not.a.header]
[harness.a.env]
X = 'y'

[ harness . "a" ]
prompt = """
[harness.fake]
key = \""" """"
argv = [
  "é", # ]
  'b',
  { inner = 1 },
]
health.interval = 1979-05-27 07:32:00Z  # late
[harness]
"b\u00e9" = { "é" = 1, env = { A = "}" }, }
`

func TestLocate(t *testing.T) {
	for _, data := range []string{sample, strings.ReplaceAll(sample, "\n", "\r\n")} {
		f, err := Parse([]byte(data))
		if err != nil {
			t.Fatal(err)
		}
		for path, want := range map[string][2]int{
			"top":                       {1, 1},
			"harness":                   {15, 1},
			"harness a":                 {5, 1},
			"harness a env X":           {3, 1},
			"harness a prompt":          {6, 1},
			"harness a argv 1":          {11, 3},
			"harness a argv 9":          {9, 1},
			"harness a health":          {14, 1},
			"harness a health interval": {14, 8},
			"harness a absent":          {5, 1},
			"harness fake":              {15, 1},
			"harness bé env A":          {16, 32},
			"absent":                    {0, 0},
		} {
			if line, column := f.Locate(strings.Fields(path)); [2]int{line, column} != want {
				t.Errorf("%s is at %d:%d, want %v", path, line, column, want)
			}
		}
		if got := f.Text(f.Find(strings.Fields("harness a health interval")).Value); got != "1979-05-27 07:32:00Z" {
			t.Errorf("the date reads %q", got)
		}
		if e := f.Find(strings.Fields("harness a health")); e != nil {
			t.Errorf("a table that is only implied was found: %+v", e)
		}
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	for _, data := range []string{
		"a = " + strings.Repeat("[", 1<<20),
		"a = " + strings.Repeat("{a=", 1<<20),
		"a = " + strings.Repeat("[{a=", 1<<20),
		"[" + strings.Repeat("a.", 1<<20),
	} {
		_, err := Parse([]byte(data))
		if e, ok := errors.AsType[*Error](err); !ok || !e.TooDeep {
			t.Errorf("%.12s...: %v", data, err)
		}
	}
}

// FuzzParse checks that each indexed value means alone what it means in its file.
func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("a = '''x''''\n[[b]]\nc = \"\\\\\"")
	f.Fuzz(func(t *testing.T, data string) {
		file, err := Parse([]byte(data))
		if e, ok := errors.AsType[*Error](err); ok && e.TooDeep {
			return
		}
		var doc map[string]any
		if _, invalid := toml.Decode(data, &doc); invalid != nil || strings.ToValidUTF8(data, "") != data {
			return
		}
		if err != nil {
			t.Fatalf("valid TOML was refused: %v", err)
		}
		for _, e := range file.Entries {
			if e.Kind != Scalar || strings.Contains(file.Text(e.Value), "nan") {
				continue
			}
			var alone map[string]any
			if _, err := toml.Decode("v = "+file.Text(e.Value), &alone); err != nil {
				t.Fatalf("%q: %v", e.Path, err)
			}
			var value any = doc
			for _, name := range e.Path {
				table, _ := value.(map[string]any)
				value = table[name]
			}
			if text, ok := value.(string); ok && !reflect.DeepEqual(text, alone["v"]) {
				t.Fatalf("%q is %q in the file and %q alone", e.Path, text, alone["v"])
			}
		}
	})
}
