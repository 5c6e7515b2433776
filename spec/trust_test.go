package spec

import (
	"os"
	"testing"
	"time"

	"harness/spec/watch"
)

func (s *site) chmod(name string, mode os.FileMode) {
	s.Helper()
	s.must(os.Chmod(s.path(name), mode))
	s.hint(name, watch.Unknown)
}

// reread looks at every file again, once any grace period has passed.
func (s *site) reread() *Snapshot {
	s.c.files.invalidateAll()
	s.look()
	return s.after(2 * gracePeriod)
}

func TestWhatAnyoneCanWriteIsRefusedAndTheLastGoodVersionStays(t *testing.T) {
	for name, c := range map[string]struct {
		open    string
		mode    os.FileMode
		changed string
	}{
		"the global file":              {"harness.toml", 0o666, "harness.toml"},
		"a drop-in":                    {"harness_d/b.toml", 0o602, "harness_d/b.toml"},
		"the drop-in directory":        {"harness_d", 0o777, "harness_d/b.toml"},
		"a sticky drop-in directory":   {"harness_d", os.ModeSticky | 0o777, "harness_d/b.toml"},
		"a link's target":              {"../dotfiles/deep/c.toml", 0o666, "../dotfiles/deep/c.toml"},
		"a directory above the target": {"../dotfiles", 0o777, "../dotfiles/deep/c.toml"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			harnessIn := map[string]string{"harness.toml": "a", "harness_d/b.toml": "b", "../dotfiles/deep/c.toml": "c"}
			for file, harness := range harnessIn {
				s.write(file, resident(harness, "ours"))
			}
			s.link(s.path("../dotfiles/deep/c.toml"), "harness_d/c.toml")
			s.expect(s.look(), "a b c")

			harness := harnessIn[c.changed]
			s.chmod(c.open, c.mode)
			s.write(c.changed, resident(harness, "theirs"))
			s.reread()
			s.restart()
			now := s.reread()
			if s.expect(now, "a b c", "`chmod o-w "); arg(now, harness) != "ours" {
				t.Fatalf("in force: %s", arg(now, harness))
			}
			s.chmod(c.open, c.mode&^0o002)
			now = s.reread()
			if s.expect(now, "a b c"); arg(now, harness) != "theirs" {
				t.Fatalf("after the chmod: %s", arg(now, harness))
			}
		})
	}
}

func TestASpawnNeverReadsANamedFileThatAnyoneCanWrite(t *testing.T) {
	for _, name := range []string{"env", "prompt.md"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.write("env", "A=ours\n")
			s.write("prompt.md", "A=ours\n")
			s.write("harness.toml", "[harness.a]\nharness = \"codex\"\nenv_file = \"env\"\nprompt_file = \"prompt.md\"\n")
			before := s.look().Harnesses["a"]
			s.chmod(name, 0o666)
			s.write(name, "A=theirs\n")
			now := s.reread()
			s.expect(now, "a", "`chmod o-w "+name+"`")
			for _, h := range []*Harness{before, now.Harnesses["a"]} {
				if data, err := h.ReadFile(s.path(name)); string(data) != "A=ours\n" {
					t.Errorf("a spawn reads %q, %v", data, err)
				}
			}
			// Only an env file's contents are kept across a restart.
			data, err := s.restart().Harnesses["a"].ReadFile(s.path(name))
			if name == "env" && string(data) != "A=ours\n" || name != "env" && err == nil {
				t.Errorf("after a restart a spawn reads %q, %v", data, err)
			}
		})
	}
}

func TestUsualPermissionsPass(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("harness.toml", resident("a", "1"))
	s.write("harness_d/b.toml", resident("b", "1"))
	s.chmod("harness.toml", 0o664)
	s.chmod("harness_d", os.ModeSetgid|0o775)
	s.chmod("harness_d/b.toml", 0o444)
	s.chmod("..", os.ModeSticky|0o777)
	s.expect(s.look(), "a b")
}

func TestAnotherUsersEntryInAStickyDirectoryIsRefused(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to give a file away")
	}
	t.Parallel()
	s := newSite(t)
	s.write("harness.toml", resident("a", "1"))
	s.chmod(".", os.ModeSticky|0o777)
	s.must(os.Chown(s.Global, 65534, 65534))
	s.expect(s.look(), "", "belongs to another user")
}

func TestThePollFindsAChmodFarAbove(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("harness.toml", resident("a", "1"))
	s.look()
	for _, mode := range []os.FileMode{0o777, 0o755} {
		s.c.files.begin(onDemand, time.Now())
		if s.c.files.poll() {
			t.Fatal("it finds a change before the chmod")
		}
		s.must(os.Chmod(s.Home, mode))
		if !s.c.files.poll() {
			t.Fatalf("it misses the chmod to %v", mode)
		}
		s.reread()
	}
}

func TestAProjectsFileThatAnyoneCanWriteIsRefused(t *testing.T) {
	s := newShop(t, func(shop) {})
	s.chmod(shopFile, 0o666)
	s.edit("2")
	now := s.l.Reload()
	if s.expect(now, "shop/ask shop/web", "`chmod o-w "); arg(now, "shop/web") != "1" {
		t.Fatalf("in force: %s", arg(now, "shop/web"))
	}
	s.chmod(shopFile, 0o644)
	s.holds("2", "ours", false)
}
