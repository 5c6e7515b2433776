package status

import (
	"errors"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/go-logr/logr"

	"harness/schema"
)

func TestIntentRoundTrips(t *testing.T) {
	dir := Dir(t.TempDir())
	want := new(Intent).Clone()
	want.Overrides["web"] = Override{Run: true, Until: time.Unix(1e9, 0).UTC()}
	want.Paused["job"], want.Projects["shop"], want.Profile = true, "/src/shop", "work"
	want.Revision = 7
	if err := NewIntentFile(dir, want, logr.Discard()).Sync(); err != nil {
		t.Fatal(err)
	}
	if got, err := ReadIntent(dir); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("read %+v, %v; want %+v", got, err, want)
	}
}

func TestIntentThatCannotBeUsed(t *testing.T) {
	for content, want := range map[string]error{
		``:                              ErrDamaged,
		`{"version": 1, "pau`:           ErrDamaged,
		`{"paused": {}}`:                ErrDamaged,
		`{"paused": [], "version": 2}`:  schema.ErrNewer,
		`{"version": 1, "later": true}`: nil,
	} {
		dir := Dir(t.TempDir())
		os.WriteFile(dir.Intent(), []byte(content), 0o600)
		if _, err := ReadIntent(dir); !errors.Is(err, want) {
			t.Errorf("%s: %v, want %v", content, err, want)
		}
	}
}

func TestTheCacheAnnouncesOnlyWhatChanged(t *testing.T) {
	var b Cache
	sub := b.Subscribe()
	defer sub.Close()
	for _, state := range []State{Starting, Running, Running} {
		b.Put(&Harness{Name: "a", State: state})
	}
	b.Remove("a")
	b.Remove("a")
	changes, err := sub.Next(t.Context())
	if err != nil || len(changes) != 3 || changes[1].Status.State != Running || changes[2].Kind != HarnessRemoved {
		t.Fatalf("the feed has %+v, %v", changes, err)
	}
}
