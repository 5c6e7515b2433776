package disk

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// This is all that vouches for another user's file, and for any file on macOS.
func TestWithoutALeaseAFileWrittenInPlaceMustRest(t *testing.T) {
	now := time.Now()
	at := func(inode uint64, modified, changed time.Duration) Stamp {
		return Stamp{inode: inode, modified: now.Add(modified).UnixNano(), changed: now.Add(changed).UnixNano()}
	}
	// Times ahead of the clock stand for "just now", however slowly the test runs.
	for name, c := range map[string]struct {
		stamp Stamp
		want  bool
	}{
		"just written":       {at(1, time.Hour, time.Hour), false},
		"just created":       {at(2, time.Hour, time.Hour), false},
		"renamed into place": {at(2, time.Hour, 2*time.Hour), true},
		"written long ago":   {at(1, -time.Second, -time.Second), true},
	} {
		r := Reader{Stamp: Stamp{inode: 1}}
		r.note(c.stamp)
		r.since = now.Add(time.Hour)
		if r.atRest() != c.want {
			t.Errorf("%s: at rest is %v", name, !c.want)
		}
		r.since = now.Add(-stableFor)
		if !r.atRest() {
			t.Errorf("%s: it never comes to rest", name)
		}
	}
}

func TestStepsNameEachLinkAndTheEnd(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{
		os.MkdirAll(root+"/store/v1", 0o700), os.Symlink("store/v1", root+"/data"), os.Symlink("data/../v2/file", root+"/file"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if got, want := Steps(root+"/file"), []string{root + "/file", root + "/data", root + "/store/v2"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
