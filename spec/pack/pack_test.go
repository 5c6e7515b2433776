package pack

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"harness/schema"
	"harness/spec"
)

const manifest = "\uFEFF[package]\r\nname = 'w'\r\n[harness]\r\nharness = 'pi'\r\nprompt_file = 'task.md'\r\n"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runGit(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "git", append([]string{"-C", dir, "-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %v: %v: %s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// commit writes files of package w. "-> TARGET" makes a link, and "#!" an executable.
func commit(t *testing.T, repo string, files map[string]string) string {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(repo, "packages/w", name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			check(t, os.Symlink(target, path))
		} else if strings.HasPrefix(content, "#!") {
			check(t, os.WriteFile(path, []byte(content), 0o700))
		} else {
			check(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	runGit(t, repo, "init", "-q")
	runGit(t, repo, "add", "-A")
	runGit(t, repo, "commit", "-qm", "change")
	return runGit(t, repo, "rev-parse", "HEAD")
}

func install(t *testing.T, store string, src Source) schema.Pin {
	t.Helper()
	f, err := Fetch(t.Context(), store, src)
	check(t, err)
	check(t, errors.Join(f.Install(), f.Close()))
	return f.Pin
}

func TestInstallCopiesOneCommitExactly(t *testing.T) {
	t.Parallel()
	repo, store := filepath.Join(t.TempDir(), "agents.git"), t.TempDir()
	first := commit(t, repo, map[string]string{"package.toml": manifest, "task.md": "-> docs/one.md", "docs/one.md": "one $Format:%H$\n", "run.sh": "#!/bin/sh\n",
		".gitattributes": "run.sh export-ignore\n*.md export-subst eol=crlf\n"})
	second := commit(t, repo, map[string]string{"docs/one.md": "two"})

	old := install(t, store, Source{URL: "file://" + repo, Name: "w", Ref: first[:10]})
	latest := install(t, store, Source{URL: repo + "/", Name: "w", Stable: "other"})
	if again := install(t, store, Source{URL: repo, Name: "w", Ref: first}); again != old || old.String() != "agents/w@"+first || latest.String() != "other/w@"+second {
		t.Fatalf("got %v, %v and %v", old, again, latest)
	}
	p, err := spec.ReadPackage(store, old)
	check(t, err)
	task, _ := os.ReadFile(p.Harness["prompt_file"].(string))
	if script, err := os.Stat(p.Dir + "/run.sh"); err != nil || script.Mode() != 0o700 || string(task) != "one $Format:%H$\n" {
		t.Errorf("the task is %q; the script %v, %v", task, script, err)
	}

	check(t, Remove(store, old))
	pins, err := List(store)
	if left, _ := os.ReadDir(store); err != nil || !slices.Equal(pins, []schema.Pin{latest}) || len(left) != 1 {
		t.Errorf("left %v in %v: %v", pins, left, err)
	}
	if _, err := spec.ReadPackage(store, old); err == nil || !strings.Contains(err.Error(), "--ref "+first) {
		t.Errorf("a missing pin gives %v", err)
	}
}

func TestBadPackagesInstallNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		files map[string]string
		src   Source
		want  string
	}{
		"a link to the parent":  {files: map[string]string{"task.md": "-> ../v/task.md", "../v/task.md": "x"}, want: `"task.md" leaves the package`},
		"an absolute link":      {files: map[string]string{"task.md": "x", "root": "-> /"}, want: `"root" leaves the package`},
		"a link through a link": {files: map[string]string{"task.md": "x", "a/up": "-> ..", "out": "-> a/up/.."}, want: `"out" leaves the package`},
		"a missing prompt":      {want: "prompt_file: cannot read"},
		"an environment":        {files: map[string]string{"task.md": "x", "package.toml": manifest + "env = { A = 'b' }"}, want: "packages/w/package.toml:6:1: harness: env is not allowed"},
		"broken TOML":           {files: map[string]string{"package.toml": manifest + "model = \n"}, want: "packages/w/package.toml:6:"},
		"another name":          {files: map[string]string{"task.md": "x", "package.toml": strings.Replace(manifest, "'w'", "'v'", 1)}, want: "that of its folder"},
		"no such package":       {src: Source{Name: "x"}, want: "its packages are: w"},
		"no such ref":           {src: Source{Ref: "--all"}, want: `no commit "--all"`},
		"a name that climbs":    {src: Source{Name: "../w"}, want: "not a valid name"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo, store := filepath.Join(t.TempDir(), "r"), t.TempDir()
			files := map[string]string{"package.toml": manifest}
			maps.Copy(files, c.files)
			commit(t, repo, files)
			_, err := Fetch(t.Context(), store, Source{URL: repo, Name: cmp.Or(c.src.Name, "w"), Ref: c.src.Ref})
			if left, _ := os.ReadDir(store); err == nil || !strings.Contains(err.Error(), c.want) || len(left) > 0 {
				t.Errorf("got %v, want %q; left %v", err, c.want, left)
			}
		})
	}
}
