package text

import (
	"strings"
	"testing"

	"harness/schema/result"
)

func TestGist(t *testing.T) {
	const limit = 40
	long := strings.Repeat("and so on ", 20)
	for _, c := range []struct {
		said result.Result
		want string
	}{
		{result.Result{}, ""},
		{result.Result{Title: "Leak", Answer: "In\ta.go\r\n\n\x1b[31mtwice"}, "Leak · In a.go · twice"},
		{result.Result{Title: "Leak", Answer: "Leak in a.go"}, "Leak in a.go"},
		{result.Result{Title: "Leak", Answer: "noise", IsOutput: true}, "Leak"},
		{result.Result{Answer: "I stopped " + long + "May I go on?"}, "I stopped and so on and … May I go on?"},
		{result.Result{Answer: long + "\nok\n3 tests fail", IsOutput: true}, "… · ok · 3 tests fail"},
		{result.Result{Answer: strings.Repeat("界", 50), IsOutput: true}, "…" + strings.Repeat("界", 19)},
	} {
		if got := Gist(&c.said, limit); got != c.want || width(got) > limit {
			t.Errorf("%+v gives %q", c.said, got)
		}
	}
}
