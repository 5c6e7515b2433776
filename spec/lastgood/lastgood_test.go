package lastgood

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantTexts(t *testing.T, dir, want string) {
	t.Helper()
	copies, damaged, err := ReadAll(dir)
	var texts []string
	for _, c := range copies {
		texts = append(texts, c.Text)
	}
	slices.Sort(texts)
	if err != nil || len(damaged) > 0 || strings.Join(texts, " ") != want {
		t.Fatalf("got %q, %v, %v; want %q", texts, damaged, err, want)
	}
}

func TestTheDirectoryFollowsWhatIsSavedEvenIfItIsDeleted(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state", "last-good")
	a, b, c := &Copy{Path: "/a", Text: "a"}, &Copy{Path: "/b", Text: "b"}, &Copy{Path: "/c", Text: "c"}
	w := NewWriter(dir, nil, logr.Discard())
	w.Save(map[string]*Copy{"/a": a, "/b": b})
	wantTexts(t, dir, "a b")
	w.Save(map[string]*Copy{"/a": a})
	wantTexts(t, dir, "a")

	must(t, os.Rename(dir, dir+".1"))
	w.Save(map[string]*Copy{"/a": a, "/c": c})
	wantTexts(t, dir, "a c")
	must(t, os.Rename(dir, dir+".2"))
	w.Close()
	wantTexts(t, dir, "a c")
}

func TestTheJournalOfAnEarlierReleaseIsTakenOver(t *testing.T) {
	dir := t.TempDir()
	must(t, write(dir, &Copy{Path: "/a", Text: "a1"}))
	must(t, write(dir, &Copy{Path: "/b", Text: "b1"}))
	var journal string
	for _, record := range [][2]string{{`"path":"/a"`, "a2"}, {`"path":"/b","removed":true`, ""}, {`"path":"/a"`, "torn"}} {
		text := fmt.Sprintf(`%s{"version":1,"sha256":%q,%s}`+"\n%s", marker, sum(record[1]), record[0], record[1])
		journal += fmt.Sprintf("%d\n%s", len(text), text)
	}
	path := filepath.Join(dir, ".journal")
	must(t, os.WriteFile(path, []byte(journal[:len(journal)-1]), 0o600))
	must(t, Migrate(dir))
	wantTexts(t, dir, "a2")
	if _, err := os.Stat(path); err == nil {
		t.Error("the journal is still there")
	}
}
