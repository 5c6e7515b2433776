package rig

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/tidwall/gjson"
)

// Scripts runs the txtar files of dir with testscript, each in a rig whose Home is
// $WORK. A script keeps its config in `-- .config/harness/harness.toml --`, starts
// the daemon with `harness daemon --detach`, and need not stop it. It has $CONFIG, $DROPINS,
// $STATE, $SOCKET and $ROOT (the repository), testscript's own commands, and these:
//
//	[!] harness ARGS...               short for exec harness
//	exits N PROGRAM ARGS...           run it and require that exit code
//	[!] eventually REGEXP PROGRAM...  run it until its output matches (with !, no longer does)
//	save FILE [DEST]                  rename a copy of FILE over DEST, by default $CONFIG
//	wait-state NAME STATE             leaves the harness's pid in $PID
//	wait-run NAME ID OUTCOME
//	wait-file FILE [TEXT]
//	[!] json PATH [VALUE]             the last stdout has that gjson path, with that value
//	capture VAR PATH                  set VAR from a gjson path in the last stdout
//	listener VAR webhook|metrics      set VAR to the listener's URL
//	[!] api METHOD PATH [BODY]        call the control API; the reply is stdout; ! wants a refusal
//	[!] alive PID
//	kill-controller, kill-keeper
func Scripts(t *testing.T, dir string) {
	testscript.Run(t, testscript.Params{
		Dir:                dir,
		RequireUniqueNames: true,
		Setup:              func(env *testscript.Env) error { setup(t, env); return nil },
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"harness":         command(0, true, script.harness),
			"exits":           command(2, false, script.exits),
			"eventually":      command(2, true, script.eventually),
			"save":            command(1, false, script.save),
			"json":            command(1, true, script.json),
			"api":             command(2, true, script.api),
			"capture":         command(2, false, func(s script) { s.ts.Setenv(s.args[0], s.field(s.args[1])) }),
			"listener":        command(2, false, func(s script) { s.ts.Setenv(s.args[0], s.Listener(s.args[1])) }),
			"wait-state":      command(2, false, func(s script) { s.ts.Setenv("PID", strconv.Itoa(s.WaitState(s.args[0], s.args[1]).PID)) }),
			"wait-run":        command(3, false, func(s script) { s.WaitRun(s.args[0], s.number(1), s.args[2]) }),
			"wait-file":       command(1, false, func(s script) { s.WaitFile(s.ts.MkAbs(s.args[0]), s.optional(1, "")) }),
			"alive":           command(1, true, func(s script) { s.expect(Alive(s.number(0)), "alive") }),
			"kill-controller": command(0, false, script.KillController),
			"kill-keeper":     command(0, false, script.KillKeeper),
		},
	})
}

type rigKey struct{}

// scriptT reports through a script's own test, and later through the script.
type scriptT struct {
	fatalf func(format string, args ...any)
}

func (scriptT) Helper()                             {}
func (t scriptT) Fatalf(format string, args ...any) { t.fatalf(format, args...) }

func setup(t *testing.T, env *testscript.Env) {
	r := newRig(scriptT{func(format string, args ...any) { env.T().Fatal(fmt.Sprintf(format, args...)) }}, env.WorkDir)
	env.Values[rigKey{}] = r
	env.Vars = append(env.Vars, r.Env...)
	env.Vars = append(env.Vars, "CONFIG="+r.Config, "DROPINS="+r.DropIns, "STATE="+r.State, "SOCKET="+r.Socket, "ROOT="+Root())
	env.Defer(func() {
		log, err := r.close()
		if log != "" {
			env.T().Log("daemon log:\n" + log)
		}
		if err != nil {
			t.Errorf("%s: %v\n%s", env.WorkDir, err, log)
		}
	})
}

// script is one line of a script.
type script struct {
	*Rig
	ts   *testscript.TestScript
	neg  bool
	args []string
}

func command(minArgs int, negatable bool, run func(script)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, neg bool, args []string) {
		if len(args) < minArgs || neg && !negatable {
			ts.Fatalf("wrong usage; see rig.Scripts")
		}
		r := ts.Value(rigKey{}).(*Rig)
		r.t = scriptT{ts.Fatalf}
		run(script{r, ts, neg, args})
	}
}

func (s script) expect(got bool, what string) {
	if got == s.neg {
		s.ts.Fatalf("%s: %t, want %t", what, got, !got)
	}
}

func (s script) number(i int) int {
	n, err := strconv.Atoi(s.args[i])
	s.Check(err)
	return n
}

func (s script) optional(i int, fallback string) string {
	if i < len(s.args) {
		return s.args[i]
	}
	return fallback
}

func (s script) exec(program string, args []string) int {
	err := s.ts.Exec(program, args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	s.Check(err)
	return 0
}

func (s script) harness() { s.expect(s.exec("harness", s.args) == 0, "success") }

func (s script) exits() {
	if code := s.exec(s.args[1], s.args[2:]); code != s.number(0) {
		s.ts.Fatalf("exit code %d, want %s", code, s.args[0])
	}
}

func (s script) eventually() {
	re, err := regexp.Compile("(?m)" + s.args[0])
	s.Check(err)
	s.Eventually(s.args[0], func() bool {
		s.exec(s.args[1], s.args[2:])
		return re.MatchString(s.ts.ReadFile("stdout")+s.ts.ReadFile("stderr")) != s.neg
	})
}

func (s script) save() { s.Write(s.ts.MkAbs(s.optional(1, s.Config)), s.ts.ReadFile(s.args[0])) }

func (s script) field(path string) string {
	value := gjson.Get(s.ts.ReadFile("stdout"), path)
	if !value.Exists() {
		s.ts.Fatalf("no %s in stdout", path)
	}
	return value.String()
}

func (s script) json() {
	if !gjson.Valid(s.ts.ReadFile("stdout")) {
		s.ts.Fatalf("stdout is not JSON")
	}
	if len(s.args) == 1 {
		s.expect(gjson.Get(s.ts.ReadFile("stdout"), s.args[0]).Exists(), s.args[0]+" exists")
		return
	}
	got := s.field(s.args[0])
	s.expect(got == s.args[1], fmt.Sprintf("%s is %q; equal to %q", s.args[0], got, s.args[1]))
}

func (s script) api() {
	status, reply := s.API(s.args[0], s.args[1], s.optional(2, ""))
	fmt.Fprint(s.ts.Stdout(), reply)
	s.expect(status < 300, fmt.Sprintf("status %d is a success", status))
}
