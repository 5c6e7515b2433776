package spec

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"harness/schema"
	"harness/spec/watch"
)

const (
	hook    = "[webhook.ci]\nverify = \"bearer\"\nsecret = \"${TOKEN}\"\nenv_file = \"~/config/env\"\n"
	bound   = "[harness.build]\nharness = \"command\"\nargv = [\"make\"]\ntriggers = [\"webhook.ci\"]\n"
	broken  = "[harness.oops\n"
	almost  = gracePeriod - time.Millisecond
	withEnv = "env_file = \"env\"\n"
)

func TestLastGoodIsPerFileAndOutlivesTheDaemon(t *testing.T) {
	s := newSite(t)
	s.write("harness.toml", resident("a", "1"))
	s.write("harness_d/b.toml", resident("b", "1"))
	s.write("harness_d/never.toml", broken)
	s.write("harness_d/.hidden.toml", broken)
	s.write("harness_d/b.toml~", broken)
	s.expect(s.look(), "a b", "never.toml:1:")

	s.remove("harness_d/never.toml")
	s.write("harness.toml", resident("a", "2")+"typo = 1\n")
	s.write("harness_d/b.toml", resident("b", "2"))
	for _, now := range []*Snapshot{s.look(), s.after(time.Hour), s.restart(), Load(s.Options, nil)} {
		s.expect(now, "a b", `harness.toml:4:1: harness "a": unknown key "typo"`)
		if arg(now, "a") != "1" || arg(now, "b") != "2" || !now.Rejected[s.Global] || len(now.Rejected) != 1 {
			t.Fatalf("a has %s, b has %s, rejected: %v", arg(now, "a"), arg(now, "b"), now.Rejected)
		}
	}
}

func TestAFileThatLooksCutShortAppliesOnlyOnceThatHasLasted(t *testing.T) {
	whole := resident("a", "1") + resident("b", "1") + "enabled = true\n"
	for name, c := range map[string]struct {
		save func(*site)
		left string
	}{
		"missing":        {func(s *site) { s.remove("harness.toml") }, ""},
		"empty":          {func(s *site) { s.write("harness.toml", "") }, ""},
		"cut at a table": {func(s *site) { s.write("harness.toml", resident("a", "1")) }, "a"},
		"cut at a key":   {func(s *site) { s.write("harness.toml", resident("a", "1")+resident("b", "1")) }, "a b"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.write("harness.toml", whole)
			first := s.look()
			for range 3 {
				c.save(s)
				if s.look() != first || s.after(almost) != first {
					t.Fatal("a brief loss was published")
				}
				s.write("harness.toml", whole)
				s.look()
			}
			c.save(s)
			s.look()
			if now := s.restart(); names(now) != "a b" || !now.Harnesses["b"].Enabled {
				t.Fatal("a restart in mid-save lost something")
			}
			now := s.after(gracePeriod)
			if s.expect(now, c.left); now.Harnesses["b"] != nil && now.Harnesses["b"].Enabled {
				t.Error("b is still enabled")
			}
			s.expect(s.restart(), c.left)
		})
	}
}

func TestASaveIsOneStep(t *testing.T) {
	s := newSite(t)
	s.write("harness.toml", resident("old", "1"))
	first := s.look()
	s.write("harness.toml", resident("new", "1"))
	if s.look() != first || s.after(almost) != first {
		t.Fatal("part of a save was published")
	}
	s.expect(s.after(gracePeriod), "new")
}

func TestAWholeSaveRemovesAtOnce(t *testing.T) {
	s := newSite(t)
	s.write("env", "A=1\nB=2\n")
	s.write("harness.toml", resident("a", "1")+resident("b", "1")+withEnv+resident("c", "1"))
	s.look()
	s.write("harness.toml", resident("b", "1")+withEnv+resident("c", "1"))
	s.expect(s.look(), "b c")
	s.replace("harness.toml", resident("b", "1")+withEnv)
	before := s.look()
	s.expect(before, "b")
	s.replace("env", "A=1\n")
	if s.look().Harnesses["b"].ExecDigest == before.Harnesses["b"].ExecDigest {
		t.Error("the removed variable is still there")
	}
	s.replace("harness.toml", "")
	s.expect(s.look(), "")
}

func TestABrokenSaveLeavesTheValidOneBeforeItInForce(t *testing.T) {
	const typo, badLink = "enabeld = true\n", "after = [\"nobody\"]\n"
	a, b, z := resident("a", "1"), resident("b", "1"), resident("z", "1")
	for name, c := range map[string]struct {
		saves []string
		want  string
	}{
		"a typo":                       {[]string{a + b, a + b + typo}, "a b"},
		"a syntax error":               {[]string{a + b, "", broken}, "a b"},
		"two bad links":                {[]string{a + b, a + b + badLink, "\n" + a + b + badLink}, "a b"},
		"a removal, then a typo":       {[]string{a, a + typo}, "a"},
		"the start of the broken save": {[]string{b, b + z + typo}, "a z"},
		"a writer that died":           {[]string{a, a + "[harness.z"}, "a z"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.write("harness.toml", a+z)
			s.look()
			for _, text := range c.saves {
				s.write("harness.toml", text)
				s.look()
			}
			s.expect(s.after(gracePeriod), c.want, "harness.toml:")
			s.restart()
			s.expect(s.after(gracePeriod), c.want, "harness.toml:")
		})
	}
}

func TestLastGoodSurvivesTheEmptyMomentOfEveryBrokenSave(t *testing.T) {
	s := newSite(t)
	s.write("harness.toml", resident("a", "1"))
	s.look()
	for range 3 {
		s.write("harness.toml", "")
		s.look()
		s.write("harness.toml", broken)
		s.look()
		s.expect(s.after(time.Minute), "a", "harness.toml:1:")
	}
}

func TestInAConflictTheFileThatChangedIsRejected(t *testing.T) {
	s := newSite(t)
	s.write("harness_d/z.toml", resident("web", "z"))
	s.look()
	s.write("harness.toml", "\n"+resident("web", "global"))
	const twice = `harness.toml:2:1: harness "web": it is already declared at harness_d/z.toml:1`
	s.expect(s.look(), "web", twice)
	s.expect(s.restart(), "web", twice)

	// The holder's brief absence does not hand the name over.
	s.remove("harness_d/z.toml")
	s.expect(s.look(), "web", twice)
	s.write("harness_d/z.toml", resident("web", "z"))
	if now := s.after(time.Minute); arg(now, "web") != "z" {
		t.Fatal("the name changed hands")
	}
	s.remove("harness_d/z.toml")
	s.look()
	now := s.after(gracePeriod)
	if s.expect(now, "web"); arg(now, "web") != "global" {
		t.Fatal("the rejected file was not tried again")
	}
}

func TestATableThatAnotherFileNeedsCannotBeRemoved(t *testing.T) {
	s := newSite(t)
	s.write("env", "TOKEN=first-secret\n")
	s.write("harness_d/b.toml", bound)
	s.expect(s.look(), "", `b.toml:4:1: harness "build": triggers: there is no webhook "ci"`)
	s.write("harness_d/hook.toml", hook+"[harness.oops]\n")
	s.expect(s.look(), "", "(harness_d/hook.toml declares it, but that file is rejected)", "hook.toml:5:")
	s.write("harness_d/hook.toml", hook)
	s.expect(s.look(), "build")

	s.remove("harness_d/hook.toml")
	s.write("harness_d/b.toml", bound+resident("other", "1"))
	s.expect(s.look(), "build other")
	s.expect(s.after(gracePeriod), "build other", `hook.toml:1:1: webhook "ci" stays in force, because removing it would break harness_d/b.toml:4:1`)
	s.write("harness_d/b.toml", resident("other", "1"))
	s.look()
	now := s.after(gracePeriod)
	if s.expect(now, "other"); len(now.Webhooks) != 0 || len(now.Secrets) != 0 {
		t.Error("the webhook is still there")
	}
}

func TestAWarningLastsUntilItsCauseGoes(t *testing.T) {
	s := newSite(t)
	s.write("env", "TOKEN=first-secret\n")
	s.write("harness.toml", strings.Replace(hook, "bearer", "github", 1))
	const open = "[harness.fix]\nharness = \"codex\"\nprompt = \"Fix\"\ntriggers = [\"webhook.ci\"]\nauto_accept = true\n"
	for _, step := range []struct {
		file, text string
		line       int
	}{
		{"fix", open, 5}, {"other", resident("a", "1"), 5}, {"fix", "\n" + open, 6}, {"fix", open + "match = { sender = [\"me\"] }\n", 0},
	} {
		s.write("harness_d/"+step.file+".toml", step.text)
		if got := s.look().Warnings; len(got) != min(step.line, 1) || len(got) > 0 && got[0].Line != step.line {
			t.Fatalf("after %q: %v", step.text, got)
		}
	}
}

func TestCommentsOrderAndMovesChangeNoMeaning(t *testing.T) {
	s := newSite(t)
	s.write("env", "A=1\nB=2\n")
	s.write("harness.toml", resident("a", "1")+withEnv+"stop_grace = 90\n"+resident("b", "1"))
	first := s.look()
	same := func(now *Snapshot) {
		t.Helper()
		s.expect(now, "a b")
		if now.Harnesses["a"].Digest != first.Harnesses["a"].Digest || len(Diff(first, now)) > 0 {
			t.Fatalf("the meaning changed: %v", Diff(first, now))
		}
	}
	s.write("env", "\ufeff# secrets\r\nexport B = \"2\"\r\nA=1")
	same(s.look())
	s.write("harness.toml", resident("b", "1")+resident("a", "1")+withEnv+"stop_grace = 90\n")
	same(s.look())
	s.write("harness.toml", resident("b", "1"))
	same(s.look())
	s.write("harness_d/a.toml", "\ufeff# moved\r\n[harness]\r\na = { stop_grace = '1m30s', env_file = '../env', argv = ['serve', '1'], harness = 'command', restart = 'always' }")
	same(s.look())
	now := s.after(gracePeriod)
	if same(now); now.Harnesses["a"].File != s.path("harness_d/a.toml") || now.Harnesses["a"].Line != 3 {
		t.Errorf("a is at %s:%d", now.Harnesses["a"].File, now.Harnesses["a"].Line)
	}
}

func TestTwoFilesCanSwapTables(t *testing.T) {
	s := newSite(t)
	s.write("harness_d/1.toml", resident("a", "1"))
	s.write("harness_d/2.toml", resident("b", "1"))
	s.look()
	s.write("harness_d/1.toml", resident("b", "2"))
	s.write("harness_d/2.toml", resident("a", "2"))
	s.expect(s.look(), "a b")
	now := s.after(gracePeriod)
	if s.expect(now, "a b"); arg(now, "a")+arg(now, "b") != "22" {
		t.Error("the swap did not apply")
	}
}

func TestUnchangedEntriesKeepTheirPointers(t *testing.T) {
	s := newSite(t)
	s.write("env", "TOKEN=first-secret\n")
	s.write("harness.toml", resident("a", "1")+hook+bound)
	first := s.look()
	s.write("harness.toml", resident("a", "1")+"# note\n"+hook+"# note\n"+bound+resident("b", "1"))
	second := s.look()
	s.write("harness_d/c.toml", resident("c", "1"))
	third := s.look()
	if first.Webhooks["ci"] != third.Webhooks["ci"] || second.Harnesses["a"] != third.Harnesses["a"] {
		t.Error("a pointer changed")
	}
	if got := third.Bound("webhook.ci"); len(got) != 1 || got[0].Line != 10 || got[0].Origins()["argv"] != s.Global+":12" || got[0].Origins()["timeout"] != "default" {
		t.Errorf("bound: %+v", got[0].Origins())
	}
}

func TestAnEditChangesOnlyItsOwnHarness(t *testing.T) {
	s := newSite(t)
	s.write("harness.toml", resident("a", "1")+resident("b", "1")+resident("c", "1")+resident("gone", "1"))
	before := s.look()
	s.replace("harness.toml", resident("a", "1")+resident("b", "2")+resident("c", "1")+resident("new", "1"))
	if got := s.look().ChangedSince(before); !slices.Equal(got, []string{"b", "gone", "new"}) {
		t.Errorf("changed: %v", got)
	}
}

func TestASpawnGetsTheLastGoodEnvFileButNoLastGoodPrompt(t *testing.T) {
	const good = "A=1\nB=2\n"
	s := newSite(t)
	s.write("env", good)
	s.write("ask.md", "Hello")
	s.write("harness.toml", "[harness.a]\nharness = \"codex\"\nprompt_file = \"ask.md\"\n"+withEnv)
	h := s.look().Harnesses["a"]
	for text, want := range map[string]string{"A=\"1\nB=2\n": good, "": good, "A=3\nB=4\n": "A=3\nB=4\n"} {
		s.write("env", text)
		if got, err := h.ReadFile(h.EnvFile); string(got) != want || err != nil {
			t.Errorf("with %q on disk: %q, %v", text, got, err)
		}
	}
	s.remove("ask.md")
	if _, err := h.ReadFile(h.PromptFile); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("without the prompt: %v", err)
	}
}

func TestEnvFileValuesArePartOfWhatIsExecuted(t *testing.T) {
	s := newSite(t)
	s.write("env", "TOKEN=first-secret\nB=2\n")
	s.write("harness.toml", resident("a", "1")+withEnv+hook)
	first := s.look()
	for _, half := range []string{"", "TOKEN=first-secret\n"} {
		s.write("env", half)
		if s.look() != first || s.after(almost) != first {
			t.Fatal("a half-written env file was published")
		}
		s.write("env", "TOKEN=first-secret\nB=2\n")
		s.look()
	}

	// An error elsewhere in the file does not hold up a new secret.
	s.write("harness.toml", resident("a", "1")+withEnv+hook+broken)
	s.write("env", "TOKEN=second-secret\nB=2\n")
	second := s.look()
	if second.Harnesses["a"].ExecDigest == first.Harnesses["a"].ExecDigest || !slices.Equal(second.Secrets, []string{"second-secret"}) {
		t.Fatalf("the new values are not in force: %v", second.Secrets)
	}

	s.write("harness.toml", resident("a", "1")+withEnv+hook)
	s.look()
	s.remove("env")
	s.look()
	gone := s.after(gracePeriod)
	s.expect(gone, "a", `harness.toml:4:1: harness "a": env_file: cannot read`, `harness.toml:8:1: webhook "ci": env_file: cannot read`)
	restored := s.restart()
	if gone.Webhooks["ci"].Key != "second-secret" || restored.Webhooks["ci"].Key != "second-secret" || restored.Harnesses["a"].Digest != second.Harnesses["a"].Digest {
		t.Errorf("with the env file gone: %+v, then %+v", gone.Webhooks["ci"], restored.Webhooks["ci"])
	}
	s.write("env", "TOKEN=third-secret\nB=2\n")
	if now := s.look(); len(now.Errors) > 0 || now.Webhooks["ci"].Key != "third-secret" {
		t.Errorf("with the env file back: %v", now.Errors)
	}
}

func TestSecretsComeOnlyFromTheTablesOwnEnvFile(t *testing.T) {
	t.Setenv("TOKEN", "from-the-daemon")
	s := newSite(t)
	s.write("env", "OTHER=not-a-url-secret\nSIGN=whsec_!!\n")
	s.write("harness.toml", hook+"[notify.n]\nurl = \"${OTHER}\"\nenv_file = \"env\"\non = [\"failed\"]\n"+
		"[webhook.std]\nverify = \"standard-webhooks\"\nsecret = \"${SIGN}\"\nenv_file = \"env\"\n")
	now := s.look()
	s.expect(now, "", `:3:1: webhook "ci": secret: env has no value for TOKEN`, `:6:1: notify "n": url: with the values`, `:11:1: webhook "std": secret: its value in env is not a signing secret`)
	if strings.Contains(now.Errors[1].Message, "not-a-url-secret") {
		t.Error("an error quotes a secret")
	}
}

func TestTheDropInDirectoryMovesWithTheGlobalFile(t *testing.T) {
	s := newSite(t)
	s.write("harness_d/a.toml", resident("a", "default")+resident("only", "1"))
	s.look()
	const named = "[server]\nharness_d = \"conf.d\"\n[profile.p]\nharnesses = [\"b\"]\n"
	s.write("harness.toml", named)
	s.expect(s.look(), "a only", `harness.toml:2:1: server: harness_d: cannot list "conf.d"`)
	s.write("conf.d/a.toml", resident("a", "named"))
	s.hint("conf.d", watch.Unknown)
	s.expect(s.look(), "a only", `there is no harness "b"`)
	s.write("conf.d/b.toml", resident("b", "1"))
	s.expect(s.look(), "a b")

	// As when a volume is not mounted.
	s.must(os.Rename(s.path("conf.d"), s.path("away")))
	s.hint("conf.d", watch.Unknown)
	s.expect(s.look(), "a b")
	s.expect(s.after(time.Minute), "a b", "cannot list")
	s.restart()
	s.expect(s.after(time.Minute), "a b", "cannot list")
	s.expect(Load(s.Options, nil), "a b", "cannot list")
	s.must(os.Rename(s.path("away"), s.path("conf.d")))
	s.hint("conf.d", watch.Unknown)
	s.expect(s.look(), "a b")

	s.write("harness.toml", "")
	s.expect(s.look(), "a b")
	s.expect(s.after(gracePeriod), "a only")
	s.expect(s.restart(), "a only")
}

func TestAPinAppliesOnceItsPackageIsInstalled(t *testing.T) {
	s := newSite(t)
	sha := strings.Repeat("a", 40)
	s.write("harness.toml", "[harness.p]\nsource = \"st/tool@"+sha+"\"\nstop_grace = 1\n")
	s.open()
	s.expect(s.latest.Load(), "", `harness.toml:2:1: harness "p": source:`)
	s.write("../state/packages/st/tool/"+sha+"/package.toml",
		"[package]\nname = \"tool\"\nversion = \"1\"\ndescription = \"d\"\n[harness]\nharness = \"command\"\nargv = [\"sh\", \"run\"]\n")
	h := s.awaitArg("p", "run").Harnesses["p"]
	if origins := h.Origins(); h.PackageDir != filepath.Join(s.Packages, "st/tool", sha) || origins["argv"] != "package st/tool@"+sha || origins["stop_grace"] != s.Global+":3" {
		t.Errorf("dir %s, origins %v", h.PackageDir, origins)
	}
}

func TestAnOverlayIsTheFileThatChanged(t *testing.T) {
	s := newSite(t)
	s.write("harness_d/z.toml", resident("web", "1"))
	load := func(as, text string) *Snapshot {
		return Load(s.Options, &Overlay{As: s.path(as), Content: []byte(text)})
	}
	s.expect(load("harness_d/a.toml", resident("web", "2")), "web", "a.toml:1:1: harness \"web\": it is already declared")
	s.expect(load("harness.toml", resident("new", "2")), "new web")
	s.expect(load("harness_d/z.toml", ""), "")
	s.expect(load("harness_d/z.txt", ""), "web", "z.txt:1:1: a file there is not read")
	s.expect(load("../shop/harness.toml", resident("web", "2")), "shop/web web")
	s.link("harness_d", "alias")
	s.expect(load("alias/z.toml", resident("other", "2")), "other")
	if _, err := os.Stat(s.LastGood); err == nil {
		t.Error("a load wrote to the state directory")
	}
}

func TestDamagedCopiesAreSetAsideAndNewerOnesRefused(t *testing.T) {
	s := newSite(t)
	s.write("harness.toml", resident("a", "1"))
	s.open().Close()
	copies, _ := filepath.Glob(s.LastGood + "/*")
	data, err := os.ReadFile(copies[0])
	s.must(err)

	newer := strings.Replace(string(data), `"version":1`, `"version":2`, 1)
	s.must(os.WriteFile(copies[0], []byte(newer), 0o600))
	if _, err := Open(s.Options, func(*Snapshot) {}); !errors.Is(err, schema.ErrNewer) {
		t.Fatalf("got %v", err)
	}
	s.must(os.WriteFile(copies[0], data[:len(data)-5], 0o600))
	s.open()
	s.expect(s.latest.Load(), "a")
	if aside, _ := filepath.Glob(s.LastGood + "*.damaged"); len(aside) != 1 {
		t.Errorf("set aside: %v", aside)
	}
}

// Whatever is saved, in whatever order: nothing that is in force dangles, a
// restart changes nothing, and valid files end up in force just as they are.
func TestRandomSavesConverge(t *testing.T) {
	files := []string{"harness.toml", "harness_d/1.toml", "harness_d/2.toml"}
	parts := []string{resident("a", "1"), resident("a", "2"), resident("b", "1") + "after = [\"a\"]\n", resident("c", "1"), hook, bound, broken}
	s := newSite(t)
	rapid.Check(t, func(t *rapid.T) {
		s.stop()
		s.remove(".")
		s.remove("../state")
		s.write("env", "TOKEN=first-secret\n")
		for range rapid.IntRange(1, 8).Draw(t, "saves") {
			name := rapid.SampledFrom(files).Draw(t, "file")
			chosen := rapid.SliceOfNDistinct(rapid.SampledFrom(parts), 0, 3, rapid.ID).Draw(t, "tables")
			switch text := strings.Join(chosen, ""); rapid.SampledFrom([]string{"write", "replace", "remove"}).Draw(t, "how") {
			case "write":
				s.write(name, text)
			case "replace":
				s.replace(name, text)
			default:
				s.remove(name)
			}
			s.hint("harness_d", watch.Unknown)
			now := s.after(rapid.SampledFrom([]time.Duration{0, time.Second, time.Minute}).Draw(t, "wait"))
			if now.Harnesses["b"] != nil && now.Harnesses["a"] == nil || now.Harnesses["build"] != nil && now.Webhooks["ci"] == nil {
				t.Fatalf("something dangles: %s", names(now))
			}
		}
		now := s.after(time.Minute)
		afresh := s.Options
		afresh.LastGood = ""
		if want := Load(afresh, nil); len(want.Errors) == 0 && (len(now.Errors) > 0 || len(Diff(want, now)) > 0) {
			t.Fatalf("valid files are not in force: %v %v", now.Errors, Diff(want, now))
		} else if len(want.Errors) > 0 && len(now.Errors) == 0 {
			t.Fatalf("no error is reported for %v", want.Errors)
		}
		s.restart()
		if again := s.after(time.Minute); len(Diff(now, again)) > 0 {
			t.Fatalf("a restart changed %v", Diff(now, again))
		}
	})
}
