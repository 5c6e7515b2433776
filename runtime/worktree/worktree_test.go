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
