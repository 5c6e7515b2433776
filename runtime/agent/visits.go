package agent

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"harness/runtime/keeper"
	"harness/schema/result"
)

// A transcript does not say which process wrote it. So the observer looks among a run's processes for
// its CLI, and adds a watch for each other directory or store in which it finds one at work.
const (
	// wrapperInterval is shorter than any of the CLIs takes to start and get an answer.
	wrapperInterval = 100 * time.Millisecond
	// slowInterval is for a resident's wrapper, and for an agent that Harness started itself.
	slowInterval = time.Second
	// maxVisits bounds the watches and the checkpoint of one process.
	maxVisits = 256
)

// Visit is a time in which one of a run's processes ran the CLI in another directory, or with another store.
type Visit struct {
	Root  string    `json:"root"`
	Dir   string    `json:"dir"`
	Since time.Time `json:"since"`
	// Until is zero while it is there.
	Until time.Time `json:"until,omitzero"`
}

func (v Visit) equal(other Visit) bool {
	return v.Root == other.Root && v.Dir == other.Dir && v.Since.Equal(other.Since) && v.Until.Equal(other.Until)
}

// Inspect tells the observer the pid of a watched process, so that it can follow the CLI to other places.
func (o *Observer) Inspect(token string, pid int) {
	o.post(func() {
		if w := o.watches[token]; w != nil && (w.Wraps || w.OneShot) {
			w.pid = pid
			o.inspect(w)
		}
	})
}

// inspect notes where a process's tree runs the CLI now, and plans the next look.
func (o *Observer) inspect(w *watch) {
	now := time.Now().Round(0)
	before := w.claims()
	present := map[*watch]bool{}
	belowCLI := map[int]bool{}
	for _, p := range keeper.Tree(w.pid) {
		isCLI := w.adapter.isRunBy(p)
		belowCLI[p.PID] = isCLI || belowCLI[p.Parent]
		if !isCLI {
			continue
		}
		if !belowCLI[p.Parent] {
			put(&w.launches, p.PID, true)
		}
		w.takeArgs(p.Args)
		if root, dir, ok := w.adapter.placeOf(p); ok && !w.covers(root, dir) {
			present[o.visit(w, Visit{Root: root, Dir: dir, Since: w.inspected.Add(-clockSlack)})] = true
		}
	}
	for _, v := range w.visits {
		if present[v] {
			v.left = time.Time{}
		} else if v.left.IsZero() {
			v.left = now
		}
	}
	if !w.claims().Equal(before) {
		o.schedule(w, debounce)
	}
	w.inspected = now
	o.wakeBy(w.nextInspection())
}

func (w *watch) nextInspection() time.Time {
	if w.Wraps && w.OneShot {
		return w.inspected.Add(wrapperInterval)
	}
	return w.inspected.Add(slowInterval)
}

// covers reports whether w itself reads the sessions of that place.
func (w *watch) covers(root, dir string) bool {
	return (root == w.Root || resolve(root) == resolve(w.Root)) && (dir == w.Workdir || !w.adapter.recordsDirs())
}

// visit returns the watch of lead's process for a place, which it makes if there is none.
func (o *Observer) visit(lead *watch, v Visit) *watch {
	if i := slices.IndexFunc(lead.visits, func(w *watch) bool { return w.covers(v.Root, v.Dir) }); i >= 0 {
		return lead.visits[i]
	}
	if len(lead.visits) == maxVisits {
		lead.Claims.Gap = result.GapMissing
		return nil
	}
	w := newWatch(o, lead.token, Subject{Kind: lead.Kind, Root: v.Root, Workdir: v.Dir, Started: later(v.Since, lead.Started)}, lead.adapter)
	w.lead = lead
	w.left = v.Until
	w.final = lead.final
	w.recorded = lead.recorded
	lead.visits = append(lead.visits, w)
	o.schedule(w, debounce)
	return w
}

// family returns all the watches of w's process.
func (w *watch) family() []*watch { return append([]*watch{w.lead}, w.lead.visits...) }

// takeArgs notes what the arguments of a CLI say about its transcript.
func (w *watch) takeArgs(args []string) {
	for _, id := range resumedIDs(args) {
		w.addResumed(id)
	}
	if w.adapter.keepsNoTranscript(args, w.Stream != "") {
		w.Claims.Gap = result.GapMissing
	}
}

func (w *watch) addResumed(id string) {
	if !slices.Contains(w.Claims.Resumed, id) && len(w.Claims.Resumed) < maxVisits {
		w.Claims.Resumed = append(slices.Clip(w.Claims.Resumed), id)
	}
}

var idInArgument = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|ses_\w{1,64}`)

// resumedIDs returns the ids of the sessions that args ask to resume, by id or by path.
func resumedIDs(args []string) (ids []string) {
	for i, arg := range args {
		if !resumes(arg) || strings.HasPrefix(arg, "--fork") {
			continue
		}
		if id := idInArgument.FindString(filepath.Base(strings.Join(args[i:min(i+2, len(args))], " "))); id != "" {
			ids = append(ids, id)
		}
	}
	return ids
}

// keepsNoTranscript reports whether args switch off the only record of what the CLI spends.
func (a *Adapter) keepsNoTranscript(args []string, hasStream bool) bool {
	streamHasCost := hasStream && a.Cost == CostAtEnd
	return a.unrecorded != "" && !streamHasCost && slices.Contains(args, a.unrecorded)
}

// isRunBy reports whether p is the CLI, or an interpreter whose script is.
func (a *Adapter) isRunBy(p keeper.Program) bool {
	if len(p.Args) == 0 {
		return false
	}
	program := filepath.Base(p.Args[0])
	if len(p.Args) > 1 && slices.Contains([]string{"node", "bun", "sh", "bash"}, program) {
		program = filepath.Base(p.Args[1])
	}
	return strings.TrimSuffix(program, ".exe") == a.Executable
}

// placeOf returns the store and the directory of a running CLI, unless it is too early or too late to say.
func (a *Adapter) placeOf(p keeper.Program) (root, dir string, ok bool) {
	at := place{workdir: p.Dir(), env: p.Environ(), args: p.Args}
	if at.workdir == "" || at.home() == "" {
		return "", "", false
	}
	root, dir = a.locate(at)
	if a.recordsDirs() {
		return root, dir, true
	}
	// Where such a database is depends on the CLI's release and settings, so the open one is believed.
	open, known := p.OpenFiles()
	if i := slices.IndexFunc(open, func(path string) bool { return filepath.Base(path) == filepath.Base(root) }); i >= 0 {
		return open[i], dir, true
	}
	return root, dir, !known
}

// recordsDirs reports whether a session says in which directory it works.
func (a *Adapter) recordsDirs() bool { return a.database == nil || a.database.hasDirs }

// hasOutsider reports whether a CLI that is none of the run's processes works in dir.
func (w *watch) hasOutsider(dir string) bool {
	ours := keeper.Tree(w.lead.pid)
	return slices.ContainsFunc(keeper.Programs(), func(p keeper.Program) bool {
		isOurs := slices.ContainsFunc(ours, func(own keeper.Program) bool { return own.PID == p.PID })
		return w.adapter.isRunBy(p) && !isOurs && p.Dir() == dir
	})
}
