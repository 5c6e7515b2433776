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
)

// site is a config directory with its state. A test either opens a Loader on it,
// or steps a config by hand on a clock of its own.
type site struct {
	testing.TB
	Options
	dir string

	latest    atomic.Pointer[Snapshot]
	published chan struct{}

	c     *config
	clock time.Time
	hints hints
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
	}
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
	s.hint(s.path(name))
}

func (s *site) hint(path string) {
	if s.hints.paths == nil {
		s.hints.paths = map[string]bool{}
	}
	s.hints.paths[path] = true
}

func (s *site) remove(name string) {
	s.must(os.RemoveAll(s.path(name)))
	s.hint(s.path(name))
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
		s.c, s.clock = newConfig(s.Options), time.Now()
		s.c.copies = lastgood.NewWriter(s.LastGood, s.Options.Log)
		copies, _, err := lastgood.ReadAll(s.LastGood)
		s.must(err)
		s.c.restore(copies)
		s.hints.all = true
	}
	s.clock = s.clock.Add(d)
	s.c.begin(false)
	// Where there are no leases, a file must rest before it is read.
	s.c.now, s.c.deadline = s.clock, time.Now().Add(time.Minute)
	maps.DeleteFunc(s.c.due, func(path string, at time.Time) bool {
		if at.After(s.clock) {
			return false
		}
		s.hint(path)
		return true
	})
	s.c.pass(s.hints)
	s.hints = hints{}
	s.c.saveCommitted(time.Hour)
	now, _ := s.c.snapshot()
	s.c.tidy()
	return now
}

func (s *site) look() *Snapshot { return s.after(0) }

// restart is as after a kill: nothing gets the chance to be synced.
func (s *site) restart() *Snapshot {
	s.c = nil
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
