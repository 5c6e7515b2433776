package agent

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"harness/schema"
	"harness/schema/result"
)

// Subject says where to find the transcripts of one process. It holds no
// secret, and is stored so that the next controller can go on observing.
type Subject struct {
	Kind    schema.Kind `json:"kind"`
	Workdir string      `json:"workdir"`
	// Zone is the process's TZ, in which a CLI tells the time of day.
	Zone string `json:"zone,omitempty"`
	// Root is the directory or database that holds the CLI's transcripts.
	Root    string    `json:"root"`
	Started time.Time `json:"started"`
	// Stream is the file that a structured run's output goes to.
	Stream string `json:"stream,omitempty"`
	// Single says that the process begins one session and continues no older one.
	Single bool `json:"single,omitempty"`
	// Resumes is the conversation that the process was told to go on with, or nil.
	Resumes *Conversation `json:"resumes,omitempty"`
	// OneShot says that the process is meant to end.
	OneShot bool `json:"one_shot,omitempty"`
	// Wraps says that programs other than Harness may start the CLI: a command, a pre_run or a success_check.
	Wraps bool `json:"wraps,omitempty"`
	// Nested says that the sessions below Workdir may be the process's too. Below home, they are not.
	Nested bool `json:"nested,omitempty"`
	// EarlierCosts holds what sessions had cost at the start, for a CLI that keeps only their totals.
	EarlierCosts map[string]float64 `json:"earlier_costs,omitempty"`
	// Claims is the latest Totals.Claims.
	Claims Claims `json:"claims,omitzero"`
}

// Claims is what a new controller could not work out again: that some sessions
// in a process's directory were those of other processes, which have ended since,
// and what was seen of its own processes.
type Claims struct {
	// Of the sessions begun up to Until, only those in Own are the process's.
	Until time.Time `json:"until"`
	Own   []string  `json:"own,omitempty"`
	// Ambiguous is Totals.Ambiguous.
	Ambiguous bool `json:"ambiguous,omitempty"`

	Visits []Visit `json:"visits,omitempty"`
	// Resumed holds the ids of the sessions that the CLI was told to resume.
	Resumed []string   `json:"resumed,omitempty"`
	Gap     result.Gap `json:"gap,omitempty"`
}

// Equal reports whether c and other say the same.
func (c Claims) Equal(other Claims) bool {
	return c.Until.Equal(other.Until) && slices.Equal(c.Own, other.Own) && c.Ambiguous == other.Ambiguous &&
		slices.EqualFunc(c.Visits, other.Visits, Visit.equal) && slices.Equal(c.Resumed, other.Resumed) && c.Gap == other.Gap
}

// Locate describes the process that h is about to start in workdir with env.
func Locate(h *schema.Harness, workdir string, env []string, stream string, started time.Time) Subject {
	p := place{workdir: resolve(workdir), env: env, args: slices.Concat(h.Argv, h.Args, h.AgentArgs)}
	s := Subject{
		Kind: h.Observed(), Workdir: p.workdir, Zone: p.getenv("TZ"), Started: started.Round(0), Stream: stream,
		Single:  h.Kind.IsAgent() && h.HasPrompt() && !slices.ContainsFunc(h.AgentArgs, resumes),
		OneShot: h.IsOneShot(), Wraps: !h.Kind.IsAgent() || h.HasSteps(),
	}
	a, ok := For(s.Kind)
	if !ok {
		return s
	}
	s.Root, s.Workdir = a.locate(p)
	_, holdsHome := within(s.Workdir, resolve(p.home()))
	s.Nested = s.Wraps && !holdsHome
	s.Claims.Resumed = resumedIDs(p.args)
	if a.keepsNoTranscript(p.args, stream != "") {
		s.Claims.Gap = result.GapMissing
	}
	if a.database != nil && a.database.costs != "" && !s.Single {
		s.EarlierCosts = a.database.readCosts(s.Root)
	}
	return s
}

// locate returns where a CLI that starts at p keeps its transcripts, and the directory in which it works.
func (a *Adapter) locate(p place) (root, dir string) {
	dir = p.workdir
	if a.workdir != nil {
		dir = resolve(p.path(a.workdir(p)))
	}
	return p.path(a.root(p)), dir
}

// Resume notes that the process goes on with c, which may be nil. A fork is a session like any new one.
func (s *Subject) Resume(c *Conversation) {
	if a, ok := For(s.Kind); ok && c != nil && !a.Forks(c) {
		s.Resumes = c
		s.Single = false
	}
}

// resumes reports whether an argument makes one of the CLIs take up an earlier session.
func resumes(arg string) bool {
	name, _, _ := strings.Cut(arg, "=")
	return slices.Contains([]string{"-c", "-C", "--continue", "-r", "--resume", "resume", "-s", "--session", "--fork"}, name)
}

// place is what a CLI consults to decide where its transcripts go.
type place struct {
	workdir   string
	env, args []string
}

func (p place) getenv(name string) string {
	for _, entry := range slices.Backward(p.env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func (p place) home() string { return p.getenv("HOME") }

// dir returns the value of a variable, or else its default under home.
func (p place) dir(variable, underHome string) string {
	return cmp.Or(p.getenv(variable), filepath.Join(p.home(), underHome))
}

// flag returns the value that the operator gave an option, or "".
func (p place) flag(names ...string) string {
	for i, arg := range p.args {
		name, value, joined := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(names, name):
		case joined:
			return value
		case i+1 < len(p.args):
			return p.args[i+1]
		}
	}
	return ""
}

func (p place) path(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(p.home(), rest)
	}
	if !filepath.IsAbs(path) {
		return filepath.Join(p.workdir, path)
	}
	return filepath.Clean(path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// resolve follows the links in as much of path as exists.
func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

// within returns path relative to dir, and whether it is dir or lies under it.
func within(dir, path string) (string, bool) {
	if path == dir {
		return "", true
	}
	return strings.CutPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}
