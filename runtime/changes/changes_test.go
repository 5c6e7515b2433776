package changes

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestCollectKeepsWhatAScriptDid(t *testing.T) {
	const (
		first    = "git init --quiet $options repo; cd repo; echo a > f; git add f; git commit -qm 1; echo b > f; git commit -qam 2; "
		worktree = first + "git worktree add -q --detach ../tree; cd ../tree; "
		clone    = first + "git clone -q --depth=1 \"file://$PWD\" ../tree; cd ../tree; "
	)
	for name, c := range map[string]struct {
		setup, script  string
		files, commits int
		unsaved        bool
	}{
		"nothing":             {worktree, "touch f", 0, 0, false},
		"an older commit":     {worktree, "git checkout -q HEAD^", 1, 0, false},
		"an edit of one size": {worktree, "echo c > f", 1, 0, true},
		"only in the index":   {worktree, "echo c > f; git add f; git restore --source=HEAD f", 0, 0, true},
		"an amend":            {worktree, "echo c > f; git commit -qam 3; git commit -q --amend -m 4", 1, 2, true},
		"a reset":             {worktree, "echo c > f; git commit -qam 3; git reset -q --hard HEAD^", 0, 1, true},
		"a branch":            {worktree, "git checkout -qb fix; echo c > f; git commit -qam 3", 1, 1, false},
		"a conflict":          {worktree, "git checkout -q HEAD^; echo c > f; git commit -qam 3; ! git merge base", 1, 1, true},
		"a file to directory": {worktree, "rm f; mkdir f; echo c > f/g", 2, 0, true},
		"odd names":           {worktree, `echo c > ./-x; echo c > ':y*'; echo c > "$(printf 'a\n\tb')"; git add -N ./-x`, 3, 0, true},
		"a split index":       {worktree, "git update-index --split-index; echo c > f", 1, 0, true},
		"a new repository":    {worktree, "git init -q in; echo c > in/g", 1, 0, true},
		"a removed submodule": {worktree, "git -c protocol.file.allow=always submodule add -q \"$HOME/repo\" in; " +
			"git -C in commit -q --allow-empty -m 3; git reset -q --hard; rm -rf in", 0, 0, true},
		"SHA-256":         {"options=--object-format=sha256; " + worktree, "echo c > f", 1, 0, true},
		"a shallow clone": {clone, "echo c > f; git commit -qam 3; echo d > g", 2, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			home := t.TempDir()
			env := []string{
				"PATH=" + os.Getenv("PATH"), "HOME=" + home, "GIT_CONFIG_NOSYSTEM=1",
				"EMAIL=test@example.invalid", "GIT_AUTHOR_NAME=test", "GIT_COMMITTER_NAME=test",
			}
			shell := func(script string) {
				cmd := exec.Command("sh", "-ec", script)
				cmd.Dir = home
				cmd.Env = env
				if out, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("%s: %v: %s", script, err, out)
				}
			}
			shell(c.setup + "git tag base; " + c.script)
			tree := Tree{Dir: filepath.Join(home, "tree"), Base: "base", Env: env, Scratch: home}
			to := Files{Diff: filepath.Join(home, "diff"), Bundle: filepath.Join(home, "bundle")}
			got, err := Collect(t.Context(), tree, to)
			if err != nil || got.Files != c.files || got.Commits != c.commits {
				t.Fatalf("got %+v, %v", got, err)
			}
			if why := Unsaved(t.Context(), tree, nil); (why != "") != c.unsaved {
				t.Errorf("Unsaved says %q", why)
			}
			if c.files > 0 {
				shell("git -C repo apply ../diff")
			}
			if to.HasBundle() {
				shell("git -C repo fetch ../bundle 'refs/heads/*:refs/heads/rescued/*'")
			}
			for _, commit := range got.CommitList {
				shell("git -C repo branch --contains " + commit.ID + " | grep rescued")
			}
		})
	}
}
