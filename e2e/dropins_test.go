package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"harness/e2e/rig"
)

func TestCheckAsJudgesAFileBesideTheOthers(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("secrets", "TOKEN=a-long-secret\n")
	r.Save("[webhook.ci]\nverify = \"bearer\"\nsecret = \"${TOKEN}\"\nenv_file = \"~/secrets\"\n")
	const bound = "[harness.build]\nharness = \"command\"\nargv = [\"probe\"]\ntriggers = [\"webhook.ci\"]\n"
	check := func(dest, text string) rig.Result { return r.Run("check", "--as", dest, r.Write("draft", text)) }
	dest := filepath.Join(r.DropIns, "a.toml")
	wantSaid(t, check(dest, bound), 0, "ok: 1 harness")
	wantSaid(t, check(dest, rig.Examples(t, "docs/drop-ins.md", "toml")[0]), 0)
	wantSaid(t, check(dest, "[daemon]\n"), 1, dest+":1:1: [daemon] is global-only")

	r.Write(filepath.Join(r.DropIns, "z.toml"), bound)
	r.Write(filepath.Join(r.DropIns, "broken.toml"), "[")
	wantSaid(t, check(dest, bound), 1, dest+`:1:1: harness "build": it is already declared at`)
	wantSaid(t, check(r.Config, ""), 1, `webhook "ci" stays in force, because removing it would break`)
	wantSaid(t, check(dest, serving("web", "")), 0)
	wantSaid(t, check(filepath.Join(r.DropIns, "a.conf"), serving("web", "")), 1, "a file there is not read")
	wantSaid(t, r.Run("check"), 1, "broken.toml:1:")
	wantSaid(t, r.Run("check", "--as", dest), 2)
	wantSaid(t, r.Run("check", "absent.toml"), 1, "absent.toml: no such file")

	// Another user's config, as root deploys it.
	wantSaid(t, check(r.Path("other/harness_d/a.toml"), bound), 1, `there is no webhook "ci"`)
	if r.Exists(dest) || r.Exists(filepath.Join(r.State, "last-good")) {
		t.Error("check wrote something")
	}
}

func TestAKubernetesVolumeAsTheDropInDirectory(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	swap := func(version string) {
		r.Check(os.Chmod(r.Write("volume/..v"+version+"/web.toml", serving("web", version)), 0o444))
		r.Write("volume/..v"+version+"/db.toml", serving("db", "same"))
		repoint(r, "..v"+version, r.Path("volume/..data"))
	}
	swap("1")
	for _, name := range []string{"web.toml", "db.toml"} {
		r.Check(os.Symlink("..data/"+name, r.Path("volume/"+name)))
	}
	r.Start(strings.Replace(rig.Examples(t, "docs/drop-ins.md", "toml")[1], "/etc/harness/harness_d", r.Path("volume"), 1))
	wantStarts(t, r, "web", "1")
	swap("2")
	r.Check(os.RemoveAll(r.Path("volume/..v1")))
	wantStarts(t, r, "web", "1", "2")
	swap("3")
	wantStarts(t, r, "web", "1", "2", "3")
	wantStarts(t, r, "db", "same")
}

func TestRootOwnedDropInsApplyToAnOrdinaryUsersDaemon(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		t.Skip("only root can write files as one user and run the daemon as another")
	}
	r := rig.New(t)
	const nobody = 65534
	etc := r.Path("etc")
	install := func(argument string) {
		r.Check(os.WriteFile(filepath.Join(etc, "web.toml"), []byte(serving("web", argument)), 0o444))
	}
	r.Save("[server]\nharness_d = \"" + etc + "\"\n")
	r.Check(filepath.WalkDir(filepath.Dir(r.Home), func(path string, _ os.DirEntry, _ error) error { return os.Lchown(path, nobody, nobody) }))
	r.Check(os.Chmod(filepath.Dir(rig.Bin(t)), 0o711))
	r.Check(os.Mkdir(etc, 0o755))
	install("1")
	as := func(cmd *exec.Cmd) *exec.Cmd {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return cmd
	}
	asNobody := func(args ...string) rig.Result { return r.Exec(as(r.Command(args...))) }
	if probe := as(r.Command("version")); probe.Run() != nil {
		t.Skip("another user cannot reach the temporary directory")
	}
	wantSaid(t, asNobody("daemon", "--detach"), 0)
	defer asNobody("daemon", "stop")
	wantStarts(t, r, "web", "1")
	install("2")
	wantStarts(t, r, "web", "1", "2")
	r.Check(os.Chmod(filepath.Join(etc, "web.toml"), 0o400))
	wantSaid(t, asNobody("reload"), 1, "web.toml:1:1: cannot be read: permission denied")
	wantStarts(t, r, "web", "1", "2")
}

func TestTheAnsibleRoleOfTheDocs(t *testing.T) {
	t.Parallel()
	ansible := rig.Need(t, "ansible-playbook")
	r := rig.New(t)
	const page, role = "docs/drop-ins.md", "roles/harness_worker/"
	for i, part := range []string{"tasks", "handlers", "defaults"} {
		r.Write(role+part+"/main.yml", rig.Examples(t, page, "yaml")[i])
	}
	r.Write(role+"templates/worker.toml.j2", rig.Examples(t, page, "jinja")[0])
	r.Write("play.yml", "- hosts: localhost\n  connection: local\n  gather_facts: false\n  roles: [harness_worker]\n")
	r.Start("")
	play := func(argv string) rig.Result {
		vars := `{"ansible_env": {"HOME": "` + r.Home + `"}, "ansible_python_interpreter": "{{ ansible_playbook_python }}", "worker_argv": ` + argv + `}`
		cmd := r.Program(ansible, "-i", "localhost,", "-e", vars, "play.yml")
		cmd.Env = append(cmd.Env, "LC_ALL=C.UTF-8", "ANSIBLE_PIPELINING=1", "ANSIBLE_REMOTE_TMP="+r.Path("tmp"))
		return r.Exec(cmd)
	}
	wantSaid(t, play(`["probe", "hang", "--", "é \"quoted\""]`), 0, "Wait for harness")
	worker := r.Get("worker")
	if worker.State != "running" || !strings.Contains(r.OK("describe", "worker-report"), "{{run.date}}") {
		t.Fatalf("after the play: %+v", r.List())
	}
	wantSaid(t, play(`[]`), 2, "failed to validate", "worker.toml:3:1")
	if !rig.Alive(worker.PID) || len(r.Daemon().ConfigErrors) > 0 {
		t.Error("the refused file was installed")
	}
	wantSaid(t, play(`["no-such-program"]`), 2, "worker failed to start")
}
