package worktree

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func newGit(t *testing.T) Git {
	return Git{Env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GIT_CONFIG_NOSYSTEM=1"}}
}

// newRepo returns a repository in which the commands have been run.
func newRepo(t *testing.T, commands ...string) string {
	repo := t.TempDir()
	if err := os.WriteFile(filepath.Join(repo, ".gitattributes"), []byte("* filter=f\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, command := range append([]string{"init"}, commands...) {
		if _, err := newGit(t).run(t.Context(), repo, strings.Fields(command)...); err != nil {
			t.Fatal(err)
		}
	}
	return repo
}

const commit = "-c user.name=test -c user.email=test@example.com commit --allow-empty -m first"

func TestVariablesOfAGitHookDoNotTurnGitElsewhere(t *testing.T) {
	repo := newRepo(t, commit)
	for _, name := range []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"} {
		git := newGit(t)
		git.Env = append(git.Env, name+"="+t.TempDir())
		if err := git.Create(t.Context(), repo, filepath.Join(t.TempDir(), "tree"), ""); err != nil {
			t.Errorf("with %s: %v", name, err)
		}
	}
}

func TestOnlyFailuresThatAnyEventWouldMeetAreErrSetup(t *testing.T) {
	good := newRepo(t, commit)
	badFilter := newRepo(t, "add .", commit, "config filter.f.smudge false", "config filter.f.required true")
	tree := filepath.Join(t.TempDir(), "tree")
	for name, c := range map[string]struct {
		workdir, path, sha string
		setup              bool
	}{
		"no workdir":        {filepath.Join(good, "absent"), tree, "", true},
		"no commit":         {newRepo(t), tree, "", true},
		"no place":          {good, filepath.Join(good, ".gitattributes", "tree"), "", true},
		"an unknown commit": {good, tree, strings.Repeat("a", 40), false},
		"a failed checkout": {badFilter, tree, "", false},
	} {
		err := newGit(t).Create(t.Context(), c.workdir, c.path, c.sha)
		if err == nil || errors.Is(err, ErrSetup) != c.setup {
			t.Errorf("%s: got %v", name, err)
		}
	}
	git := newGit(t)
	t.Setenv("PATH", "")
	if err := git.Create(t.Context(), good, tree, ""); !errors.Is(err, ErrSetup) {
		t.Errorf("without git: got %v", err)
	}
}

func TestAnEventsCommitCannotNameALocalSubmodule(t *testing.T) {
	git := newGit(t)
	git.Env = append(git.Env, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=protocol.allow", "GIT_CONFIG_VALUE_0=always")
	private := newRepo(t, "add .", commit)
	head, _ := git.run(t.Context(), private, "rev-parse", "HEAD")
	for _, url := range []string{private, "file://" + private, "ext::true"} {
		repo := newRepo(t, "config --file=.gitmodules submodule.lib.path lib", "config --file=.gitmodules submodule.lib.url "+url,
			"add .", "update-index --add --cacheinfo 160000,"+head+",lib", commit)
		sha, _ := git.run(t.Context(), repo, "rev-parse", "HEAD")
		tree := filepath.Join(t.TempDir(), "tree")
		if err := git.Create(t.Context(), repo, tree, sha); err == nil || !strings.Contains(err.Error(), "not allowed") {
			t.Errorf("%s: got %v", url, err)
		}
		if url == "ext::true" {
			continue
		}
		config, _ := os.ReadFile(filepath.Join(repo, ".git/config"))
		if err := git.Create(t.Context(), repo, tree, ""); err != nil || !Exists(filepath.Join(tree, "lib/.gitattributes")) {
			t.Errorf("%s, at the user's own HEAD: got %v", url, err)
		}
		if after, _ := os.ReadFile(filepath.Join(repo, ".git/config")); string(after) != string(config) {
			t.Errorf("the user's config became %s", after)
		}
	}
}
