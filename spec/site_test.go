package spec

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"harness/spec/lastgood"
	"harness/spec/watch"
)

// site is a config directory with its state. A test either opens a Loader on it,
// or steps a config by hand on a clock of its own.
type site struct {
	testing.TB
	Options
	dir string

	latest    atomic.Pointer[Snapshot]
	published chan struct{}

	c      *config
	copies *lastgood.Writer
	clock  time.Time
}

func newSite(t testing.TB) *site {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s := &site{TB: t, dir: filepath.Join(root, "config"), published: make(chan struct{}, 1)}
	s.Options = Options{
		Global: s.path("harness.toml"), Home: root, LastGood: s.path("../state/last-good"),
		Packages: s.path("../state/packages"), Work: s.path("../state/work"),
		SetAside: func(path string) (string, error) { return path + ".damaged", os.Rename(path, path+".damaged") },
	}
	t.Cleanup(s.stop)
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// write writes in place.
func (s *site) write(name, text string) {
	s.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	s.must(os.WriteFile(s.path(name), []byte(text), 0o600))
	s.hint(name, watch.Written)
}

// replace renames a file into place.
func (s *site) replace(name, text string) {
	s.Helper()
	s.write(".draft", text)
	s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	s.must(os.Rename(s.path(".draft"), s.path(name)))
	s.hint(name, watch.Replaced)
}

// hint stands in for the watcher.
func (s *site) hint(name string, change watch.Change) {
	if s.c != nil {
		s.c.files.invalidate(s.path(name), change)
	}
}

func (s *site) remove(name string) {
	s.must(os.RemoveAll(s.path(name)))
	s.hint(name, watch.Removed)
}

// link makes or repoints a link in one step.
func (s *site) link(target, name string) {
	s.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	s.must(os.Symlink(target, s.path(name)+".new"))
	s.must(os.Rename(s.path(name)+".new", s.path(name)))
}

func (s *site) open() *Loader {
	s.Helper()
	l, err := Open(s.Options, func(now *Snapshot) {
		s.latest.Store(now)
		select {
		case s.published <- struct{}{}:
		default:
		}
	})
	s.must(err)
	s.Cleanup(l.Close)
	return l
}

func (s *site) await(what string, done func(*Snapshot) bool) *Snapshot {
	s.Helper()
	for deadline := time.After(time.Minute); ; {
		if now := s.latest.Load(); done(now) {
			return now
		}
		select {
		case <-s.published:
		case <-deadline:
			s.Fatalf("waited in vain for %s; in force: %s; errors: %v", what, names(s.latest.Load()), s.latest.Load().Errors)
		}
	}
}

func (s *site) awaitArg(name, want string) *Snapshot {
	s.Helper()
	return s.await(name+" with "+want, func(now *Snapshot) bool { return arg(now, name) == want })
}

// after lets time pass, and then looks at what was saved or is due.
func (s *site) after(d time.Duration) *Snapshot {
	if s.c == nil {
		copies, _, err := openCopies(s.Options)
		s.must(err)
		s.c = newConfig(s.Options)
		s.clock = time.Now()
		s.copies = lastgood.NewWriter(s.LastGood, copies, s.Options.Log)
		s.c.files.begin(onStart, s.clock)
		s.c.restore(copies)
	}
	s.clock = s.clock.Add(d)
	// onStart waits for a file to rest, as it must where there are no leases.
	s.c.files.begin(onStart, s.clock)
	s.c.sync()
	copies, _ := s.c.copies()
	s.copies.Save(copies)
	s.c.updateSnapshot()
	s.c.prune()
	return s.c.last
}

func (s *site) look() *Snapshot { return s.after(0) }

// stop ends a config that is stepped by hand.
func (s *site) stop() {
	if s.c != nil {
		s.copies.Close()
		s.c = nil
	}
}

func (s *site) restart() *Snapshot {
	s.stop()
	return s.look()
}

// expect checks the harnesses in force, and that each error holds the text given for it.
func (s *site) expect(now *Snapshot, harnesses string, errs ...string) {
	s.Helper()
	if got := names(now); got != harnesses {
		s.Fatalf("in force: %q, want %q; errors: %v", got, harnesses, now.Errors)
	}
	if len(now.Errors) != len(errs) {
		s.Fatalf("errors: %v, want %q", now.Errors, errs)
	}
	for i, want := range errs {
		if got := strings.ReplaceAll(now.Errors[i].Error(), s.dir+"/", ""); !strings.Contains(got, want) {
			s.Fatalf("error %q lacks %q", got, want)
		}
	}
}

func names(s *Snapshot) string { return strings.Join(slices.Sorted(maps.Keys(s.Harnesses)), " ") }

func resident(name, arg string) string {
	return fmt.Sprintf("[harness.%s]\nharness = \"command\"\nargv = [\"serve\", %q]\n", name, arg)
}

func arg(s *Snapshot, name string) string {
	if h := s.Harnesses[name]; h != nil {
		return h.Argv[1]
	}
	return ""
}
