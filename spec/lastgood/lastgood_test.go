package lastgood

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
)

func TestCommittedCopiesOutliveTheirWriterAndATornJournal(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "last-good")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	holds := func(want string) {
		t.Helper()
		copies, damaged, err := ReadAll(dir)
		var texts []string
		for _, c := range copies {
			texts = append(texts, c.Text)
		}
		if slices.Sort(texts); err != nil || len(damaged) > 0 || strings.Join(texts, " ") != want {
			t.Fatalf("got %q, %v, %v; want %q", texts, damaged, err, want)
		}
	}
	w := NewWriter(dir, logr.Discard())
	put := func(path, text string) {
		w.Put(path, &Copy{Path: path, Text: text})
		w.Commit(time.Hour)
	}
	put("/a", "a1")
	put("/b", "b1")
	check(w.Flush())
	w.Put("/b", nil)
	put("/a", "a2")
	put("/a", "a3")
	holds("a3")

	journal := filepath.Join(dir, journalName)
	check(os.Truncate(journal, w.journalEnd-1))
	holds("a2")
	w = NewWriter(dir, logr.Discard())
	put("/c", "c1")
	holds("a2 c1")
	w.Close()
	holds("a2 c1")
	if _, err := os.Stat(journal); err == nil {
		t.Error("the journal is still there")
	}
}
