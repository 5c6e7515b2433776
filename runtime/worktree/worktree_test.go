package worktree

import (
	"os"
	"path/filepath"
	"testing"
)

func TestVariablesOfAGitHookDoNotTurnGitElsewhere(t *testing.T) {
	repo := t.TempDir()
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GIT_CONFIG_NOSYSTEM=1"}
	for _, args := range [][]string{{"init"}, {"-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-m", "first"}} {
		if _, err := (Git{Env: env}).run(t.Context(), repo, args...); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"} {
		git := Git{Env: append(env, name+"="+t.TempDir())}
		if err := git.Create(t.Context(), repo, filepath.Join(t.TempDir(), "tree"), ""); err != nil {
			t.Errorf("with %s: %v", name, err)
		}
	}
}
