package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"harness/e2e/rig"
)

type runChanges struct {
	Files, Insertions, Deletions, Commits int
	Error                                 string
	FileList                              []struct{ Path string } `json:"file_list"`
	NotInDiff                             []string                `json:"not_in_diff"`
}

// startTreeJob starts a daemon whose job "job" runs a script in a worktree of ~/repo.
func startTreeJob(r *rig.Rig, script, more string) {
	r.Write("work", `#!/bin/sh -e
export GIT_AUTHOR_NAME=test GIT_AUTHOR_EMAIL=test@example.invalid GIT_COMMITTER_NAME=test GIT_COMMITTER_EMAIL=test@example.invalid
`+script)
	r.Start(`
[harness.job]
harness = "command"
argv = ["~/work"]
workdir = "~/repo"
triggers = ["manual"]
worktree = true
` + more)
}

func jobFile(r *rig.Rig, job string, id int, suffix string) string {
	return filepath.Join(r.State, "jobs", job, fmt.Sprint(id, suffix))
}

func changesOf(r *rig.Rig, job string, id int) (c runChanges) {
	r.Check(json.Unmarshal([]byte(r.WaitFile(jobFile(r, job, id, ".changes.json"), "}")), &c))
	return c
}

func TestChangesAreAPatchThatGitApplies(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("repo", "edited", "a\n", "gone", "b\n", "dir/file", "c\n", "hidden", "d\n", "skipped", "e\n", ".gitignore", "ignored\n")
	startTreeJob(r, `
echo z > edited
git commit --quiet --all --message=first
git update-index --assume-unchanged hidden
git update-index --skip-worktree skipped
echo more | tee -a hidden skipped
rm -r gone dir
ln -s edited dir
printf '\000\377' > 'bin ary'
echo x > ignored
git status --porcelain > "$HOME/status"`, "")
	r.OK("trigger", "job", "--wait")
	if c := changesOf(r, "job", 1); c.Files != 7 || c.Insertions != 4 || c.Deletions != 3 || c.Commits != 1 {
		t.Errorf("got %+v", c)
	}
	tree := r.WaitRun("job", 1, "success").Worktree
	if got := r.Git(tree, "status", "--porcelain"); got != strings.TrimSpace(r.Read("status")) {
		t.Errorf("the tree or its index was changed: %s", got)
	}
	r.Git("repo", "apply", jobFile(r, "job", 1, ".diff"))
	for path, want := range map[string]string{"edited": "z\n", "dir": "z\n", "bin ary": "\x00\xff", "hidden": "d\nmore\n", "skipped": "e\nmore\n"} {
		if got := r.Read("repo/" + path); got != want {
			t.Errorf("%s holds %q", path, got)
		}
	}
	if r.Exists("repo/gone") || r.Exists("repo/ignored") {
		t.Error("the patch has an ignored file, or lacks a deletion")
	}
	if info, err := os.Stat(jobFile(r, "job", 1, ".diff")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the patch is not private: %v, %v", info, err)
	}
}

func TestCollectingChangesRunsNothingThatTheRunSetUp(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("repo", "file", "a\n")
	r.Write("marker", "#!/bin/sh\ntouch \"$HOME/ran\"\ncat\n")
	startTreeJob(r, `
[ "$HARNESS_RUN_ID" = 1 ] || exit 0
git init --quiet inner
echo a > inner/file
git -C inner add file
git -C inner commit --quiet --message=inner
git add inner
for dir in . inner; do
	echo '* filter=f diff=f' > $dir/.gitattributes
	echo b > $dir/file
	for key in filter.f.clean diff.f.textconv diff.f.command diff.external core.fsmonitor; do
		git -C $dir config $key "$HOME/marker"
	done
done
cp "$HOME/marker" "$HOME/repo/.git/hooks/reference-transaction"`, "")
	r.OK("trigger", "job", "--wait")
	if c := changesOf(r, "job", 1); c.Files != 5 || r.Exists("ran") {
		t.Errorf("a program ran, or the changes are wrong: %+v", c)
	}
}

func TestFilteredFilesThatARunLeavesAloneAreNoChange(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("repo", "stored", "pointer\n", ".gitattributes", "stored filter=f\n")
	r.Git("repo", "config", "filter.f.smudge", "sed s/pointer/content/")
	r.Git("repo", "config", "filter.f.clean", "sed s/content/pointer/")
	startTreeJob(r, "grep content stored", "")
	r.OK("trigger", "job", "--wait")
	if c := changesOf(r, "job", 1); c.Files != 0 || c.Error != "" {
		t.Errorf("got %+v", c)
	}
}

func TestLargeChangesAreSummarised(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("repo", "file", "a\n")
	startTreeJob(r, `
i=0
while [ $i -lt 500 ]; do i=$((i+1)); echo $i > new$i; done
dd if=/dev/zero of=huge bs=1048576 count=33`, "")
	r.OK("trigger", "job", "--wait")
	if c := changesOf(r, "job", 1); c.Files != 501 || c.Insertions != 500 || len(c.FileList) != 200 || fmt.Sprint(c.NotInDiff) != "[huge]" {
		t.Errorf("got %d files, %d lines, %d listed, %v left out, error %q", c.Files, c.Insertions, len(c.FileList), c.NotInDiff, c.Error)
	}
	r.Git("repo", "apply", jobFile(r, "job", 1, ".diff"))
	r.Git("repo", "fetch", jobFile(r, "job", 1, ".bundle"), "tree")
	if size := r.Git("repo", "cat-file", "-s", "FETCH_HEAD:huge"); size != fmt.Sprint(33<<20) {
		t.Errorf("the bundle has %s bytes of the large file", size)
	}
}
