package spec

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"harness/schema"
)

// unpolled opens a Loader whose poll never comes, so that only events can apply a save.
func (s *site) unpolled() *Loader {
	l := s.open()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.config.files.watcher == nil {
		s.Skip("the system has no watches to give")
	}
	l.nextPoll = time.Now().Add(time.Hour)
	return l
}

func TestEveryKindOfSaveIsSeenAgainAndAgain(t *testing.T) {
	rename := func(s *site, from, to string) { s.must(os.Rename(s.path(from), s.path(to))) }
	for name, save := range map[string]func(s *site, text, n string){
		"in place": func(s *site, text, _ string) { s.write("harness.toml", text) },
		"renamed into place": func(s *site, text, _ string) {
			s.write(".draft", text)
			rename(s, ".draft", "harness.toml")
		},
		"removed and recreated": func(s *site, text, _ string) {
			s.remove("harness_d/a.toml")
			s.write("harness_d/a.toml", text)
		},
		"directories removed and recreated": func(s *site, text, _ string) {
			s.remove(".")
			s.write("harness_d/a.toml", text)
		},
		"directory renamed into place": func(s *site, text, n string) {
			s.write("../next/harness_d/a.toml", text)
			_ = os.Rename(s.dir, s.dir+n) // there is none the first time
			rename(s, "../next", ".")
		},
		"target of a link edited": func(s *site, text, n string) {
			if s.write("../dotfiles/a", text); n == "0" {
				s.link("../../dotfiles/a", "harness_d/a.toml")
			}
		},
		"link repointed": func(s *site, text, n string) {
			s.write("../store/"+n+"/h", text)
			s.link("../store/"+n+"/h", "harness.toml")
		},
		"link behind a link repointed": func(s *site, text, n string) {
			s.write("../store/"+n+"/h", text)
			if s.link("../store/"+n, "../profiles/current"); n == "0" {
				s.link(s.path("../profiles/current/h"), "harness.toml")
			}
		},
		"linked directory repointed": func(s *site, text, n string) {
			s.write("../release"+n+"/a.toml", text)
			s.link("../release"+n, "harness_d")
		},
		"kubernetes volume": func(s *site, text, n string) {
			s.write("harness_d/..v"+n+"/a.toml", text)
			old, _ := os.Readlink(s.path("harness_d/..data"))
			if s.link("..v"+n, "harness_d/..data"); n == "0" {
				s.link("..data/a.toml", "harness_d/a.toml")
			} else {
				s.remove("harness_d/" + old)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.unpolled()
			for i := range 5 {
				n := fmt.Sprint(i)
				save(s, resident("a", n), n)
				s.expect(s.awaitArg("a", n), "a")
			}
		})
	}
}

func TestThePollFindsASaveThatSendsNoEvent(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("harness.toml", resident("a", "1"))
	s.must(os.Link(s.Global, s.path("../hard")))
	l := s.unpolled()
	s.write("../hard", resident("a", "2"))
	l.mu.Lock()
	l.nextPoll = time.Now()
	l.mu.Unlock()
	l.wakeUp()
	s.awaitArg("a", "2")
}

func TestAFileThatIsOpenForWritingIsNotRead(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has leases")
	}
	t.Parallel()
	s := newSite(t)
	s.write("harness.toml", resident("a", "1"))
	l := s.unpolled()
	f, err := os.OpenFile(s.Global, os.O_WRONLY|os.O_TRUNC, 0)
	s.must(err)
	_, err = f.WriteString(resident("half", "1"))
	s.must(err)
	s.write("harness_d/b.toml", resident("b", "1"))
	s.expect(s.awaitArg("b", "1"), "a b")
	s.expect(l.Reload(), "a b", "still writing")
	_, err = f.WriteString(resident("a", "2"))
	s.must(errors.Join(err, f.Close()))
	s.expect(s.awaitArg("a", "2"), "a b half")
}

func TestNamedFilesAreWatched(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("../certs/token", "the-first-token")
	s.write("harness.toml", "[server]\nmetrics_listen = \"127.0.0.1:0\"\nmetrics_token_file = \"../certs/token\"\n"+
		"[harness.p]\nharness = \"codex\"\nprompt_template_file = \"../prompts/deep/p.md\"\n")
	s.unpolled()
	s.expect(s.latest.Load(), "", "prompt_template_file: cannot read")
	s.write("../prompts/deep/p.md", "{{nonsense}}")
	s.await("the template's error", func(now *Snapshot) bool { return strings.Contains(fmt.Sprint(now.Errors), "nonsense") })
	s.write("../prompts/deep/p.md", "Hello")
	good := s.await("the harness", func(now *Snapshot) bool { return names(now) == "p" })
	s.write("../certs/token", "the-second-token")
	s.await("a snapshot for the token", func(now *Snapshot) bool { return now != good })
}

func TestWithoutWatchConfigOnlyAReloadApplies(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const off = "[daemon]\nwatch_config = false\n"
	s.write("harness.toml", off+resident("a", "1"))
	l := s.open()
	s.write("harness.toml", off+resident("b", "1"))
	if at := l.step(); !at.IsZero() || l.config.files.watcher != nil {
		t.Error("it still watches")
	}
	s.expect(l.Preview(nil), "b")
	s.expect(s.latest.Load(), "a")
	s.expect(l.Reload(), "b")
	s.write("harness.toml", resident("b", "1"))
	l.Reload()
	s.write("harness.toml", resident("b", "2"))
	s.awaitArg("b", "2")
}

func TestAFreshStartNeverPublishesWhatWasRemovedMeanwhile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("harness.toml", resident("a", "1"))
	s.write("harness_d/b.toml", resident("b", "1"))
	s.open().Close()
	s.remove("harness_d/b.toml")
	s.open()
	s.expect(s.latest.Load(), "a")
}

func TestScratchpadsOutliveTheControllerOnly(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	l := s.open()
	def := schema.Table{"harness": "command", "argv": []any{"/bin/serve", "a\r\nb"}, "max_restarts": 3.0, "restart": "always"}
	name, err := l.AddScratchpad("", def)
	if s.must(err); !strings.HasPrefix(name, "serve-") {
		t.Errorf("named %s", name)
	}
	if _, err := l.AddScratchpad(name, def); !errors.Is(err, ErrTaken) {
		t.Errorf("got %v", err)
	}
	s.write("harness.toml", resident(name, "file"))
	s.expect(l.Reload(), name, "a scratchpad has that name")
	l.Close()

	s.Restarted = true
	l = s.open()
	if h := s.latest.Load().Harnesses[name]; !h.Scratchpad || !h.Enabled || h.Argv[1] != "a\r\nb" || h.MaxRestarts != 3 {
		t.Errorf("restored as %+v", h.Harness)
	}
	s.must(l.RemoveScratchpad(name))
	if s.expect(s.awaitArg(name, "file"), name); !errors.Is(l.RemoveScratchpad(name), ErrUnknown) {
		t.Error("a file's harness was removed as a scratchpad")
	}
	_, err = l.AddScratchpad("brief", def)
	s.must(err)
	l.Close()

	s.Restarted = false
	s.open().Close()
	s.Restarted = true
	s.open()
	s.expect(s.latest.Load(), name)
}
