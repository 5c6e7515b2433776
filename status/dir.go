package status

import (
	"path/filepath"
	"slices"
	"strconv"
)

// Dir is the state directory. Its methods are the only statement of its layout.
type Dir string

// RunFile is one of the files that a run may have.
type RunFile string

// The files of a run.
const (
	LogFile    RunFile = ".log"
	EventFile  RunFile = ".event.json"
	PromptFile RunFile = ".prompt"
	StreamFile RunFile = ".stream.jsonl"
	// LogTimesFile and StreamTimesFile say when the lines of those files were written. The writer of logs names them.
	LogTimesFile    = LogFile + ".times"
	StreamTimesFile = StreamFile + ".times"
	// InputFile is a chained run's copy of the earlier run's output.
	InputFile RunFile = ".input"
	// AnswerFile holds a result.Result. A command whose answer is just the end of its log has none.
	AnswerFile RunFile = ".answer.json"
	// ChangesFile holds a result.Changes, and DiffFile the patch that it sums up.
	ChangesFile RunFile = ".changes.json"
	DiffFile    RunFile = ".diff"
	// BundleFile is a git bundle of the run's commits and uncommitted changes.
	BundleFile RunFile = ".bundle"
)

var (
	// EventFiles are those that a retry needs.
	EventFiles = []RunFile{EventFile, InputFile}
	// OutputFiles are those that the run itself gave rise to.
	OutputFiles = []RunFile{LogTimesFile, StreamTimesFile, LogFile, StreamFile, PromptFile, AnswerFile}
	// RunFiles lists every RunFile.
	RunFiles = slices.Concat(EventFiles, OutputFiles, []RunFile{DiffFile, BundleFile, ChangesFile})
)

func (d Dir) join(elem ...string) string {
	return filepath.Join(append([]string{string(d)}, elem...)...)
}

// Intent is the path of state.json.
func (d Dir) Intent() string { return d.join("state.json") }

// Database is the path of the run store.
func (d Dir) Database() string { return d.join("runs.db") }

// Lock is the file that the one daemon of this directory holds.
func (d Dir) Lock() string { return d.join("daemon.lock") }

// Roster is where the keeper notes the processes that it has running.
func (d Dir) Roster() string { return d.join("roster") }

// DaemonLog is where a detached daemon writes its log.
func (d Dir) DaemonLog() string { return d.join("daemon.log") }

// Socket is the control socket's place of last resort.
func (d Dir) Socket() string { return d.join("harness.sock") }

// SocketNote is where the daemon notes the path of its control socket.
func (d Dir) SocketNote() string { return d.join("socket-path") }

// LastGood holds a copy of each accepted config file.
func (d Dir) LastGood() string { return d.join("last-good") }

// Packages holds the installed packages.
func (d Dir) Packages() string { return d.join("packages") }

// Work holds the default working directories of agent one-shots.
func (d Dir) Work() string { return d.join("work") }

// Workdir is the default working directory of an agent one-shot.
func (d Dir) Workdir(name string) string { return filepath.Join(d.Work(), name) }

// Worktrees holds the git worktrees of runs, as NAME/ID.
func (d Dir) Worktrees() string { return d.join("worktrees") }

// Worktree is the git worktree made for one run.
func (d Dir) Worktree(name string, id int64) string {
	return filepath.Join(d.Worktrees(), name, strconv.FormatInt(id, 10))
}

// Log is a harness's durable log.
func (d Dir) Log(name string) string { return d.join("logs", name+".log") }

// Prompt is the prompt file of a one-shot that has no records.
func (d Dir) Prompt(name string) string { return d.join("prompts", name+".prompt") }

// Jobs holds a directory for each job.
func (d Dir) Jobs() string { return d.join("jobs") }

// Job holds the files of a job's runs.
func (d Dir) Job(name string) string { return filepath.Join(d.Jobs(), name) }

// Run is the path of one file of a run.
func (d Dir) Run(name string, id int64, file RunFile) string {
	return filepath.Join(d.Job(name), strconv.FormatInt(id, 10)+string(file))
}

// RunLog is the path of a run's LogFile.
func (d Dir) RunLog(name string, id int64) string { return d.Run(name, id, LogFile) }

// RunStream is the path of a run's StreamFile.
func (d Dir) RunStream(name string, id int64) string { return d.Run(name, id, StreamFile) }

// RunEvent is the path of a run's EventFile.
func (d Dir) RunEvent(name string, id int64) string { return d.Run(name, id, EventFile) }

// RunPrompt is the path of a run's PromptFile.
func (d Dir) RunPrompt(name string, id int64) string { return d.Run(name, id, PromptFile) }

// RunAnswer is the path of a run's AnswerFile.
func (d Dir) RunAnswer(name string, id int64) string { return d.Run(name, id, AnswerFile) }

// RunChanges is the path of a run's ChangesFile.
func (d Dir) RunChanges(name string, id int64) string { return d.Run(name, id, ChangesFile) }

// RunDiff is the path of a run's DiffFile.
func (d Dir) RunDiff(name string, id int64) string { return d.Run(name, id, DiffFile) }

// RunBundle is the path of a run's BundleFile.
func (d Dir) RunBundle(name string, id int64) string { return d.Run(name, id, BundleFile) }

// Results holds a directory for each job, in which its runs in flight write their result files.
// It is apart from Jobs, so that an agent can be let write there and nowhere else.
func (d Dir) Results() string { return d.join("results") }

// RunResult is the path that a run gets as HARNESS_RESULT_FILE.
func (d Dir) RunResult(name string, id int64) string {
	return filepath.Join(d.Results(), name, strconv.FormatInt(id, 10)+".json")
}
