package agent

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"harness/schema"
)

// ErrGone says that a CLI no longer has a conversation.
var ErrGone = errors.New("the conversation is gone")

// plainID keeps an id, which comes from a file that the agent can write, from being an option, a path or a pattern.
const plainID = `^\w[\w.-]{0,199}$`

// Conversation is an earlier session, as a process that is about to resume it finds it.
type Conversation struct {
	ID string `json:"id"`
	// File is its transcript, or "" if that is in a database.
	File string `json:"file,omitempty"`
	// Elsewhere says that it belongs to another directory than the process's.
	Elsewhere bool `json:"elsewhere,omitempty"`
}

// Find looks for a conversation where a process of h with that workdir and env keeps its transcripts.
func (a *Adapter) Find(h *schema.Harness, workdir string, env []string, id string) (*Conversation, error) {
	s := Locate(h, workdir, env, "", time.Time{})
	var found session
	var err error
	switch valid, _ := regexp.MatchString(plainID, id); {
	case !valid || a.resume == nil:
		return nil, fmt.Errorf("%w: %s cannot resume it", ErrGone, a.Executable)
	case a.files != nil:
		found, err = a.findFile(s.Root, id)
	default:
		found, err = a.findRow(s.Root, id)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, sql.ErrNoRows) {
		return nil, fmt.Errorf("%w: %s has no session %s in %s", ErrGone, a.Executable, id, s.Root)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot look for session %s in %s: %w", id, s.Root, err)
	}
	return &Conversation{ID: id, File: found.name, Elsewhere: resolve(found.dir) != s.Workdir}, nil
}

func (a *Adapter) findFile(root, id string) (found session, err error) {
	for _, pattern := range a.sessionFiles {
		paths, _ := fs.Glob(os.DirFS(root), fmt.Sprintf(pattern, id)) // the pattern is well formed
		if len(paths) == 0 {
			continue
		}
		file := tail{path: filepath.Join(root, paths[0])}
		_, err = file.read(true, func(record gjson.Result) bool {
			head, ok := a.files.identify(record)
			if ok {
				found = head
			}
			return !ok
		})
		found.name = file.path
		return found, err
	}
	return found, fs.ErrNotExist
}

func (a *Adapter) findRow(path, id string) (found session, err error) {
	if _, err := os.Stat(path); err != nil {
		return found, err
	}
	db, err := openReadOnly(path, 5*time.Second)
	if err != nil {
		return found, err
	}
	defer db.Close()
	err = db.QueryRow(a.sessionDir, id).Scan(&found.dir)
	return found, err
}

// Forks reports whether the CLI goes on with c in a copy, which is a new session.
func (a *Adapter) Forks(c *Conversation) bool { return c.Elsewhere && a.forksElsewhere }

// RunCLI runs an agent's CLI in the directory and environment of a run. A nil stdout discards the output.
type RunCLI func(ctx context.Context, stdout *os.File, args ...string) error

// Fetch makes c belong to the directory of the process that will resume it, for a CLI that needs that.
// It may keep a file in scratch meanwhile.
func (a *Adapter) Fetch(ctx context.Context, c *Conversation, scratch string, run RunCLI) error {
	if !c.Elsewhere || a.fetch == nil {
		return nil
	}
	if err := a.fetch(ctx, c, scratch, run); err != nil {
		return fmt.Errorf("cannot move session %s to the run's directory: %w", c.ID, err)
	}
	return nil
}

// Interactive returns the argv that opens the CLI's own screen on the conversation in.Resume.
func (a *Adapter) Interactive(in Invocation) []string {
	args := slices.Concat([]string{a.Executable}, a.resume(in), a.interactive, modelFlag(in.Harness))
	// Most of agent_args is for a one-shot only, but these say where the login and the sessions are.
	for _, name := range []string{"--profile", "--session-dir", "--provider"} {
		value := place{args: in.AgentArgs}.flag(name)
		args = append(args, when(value != "", name, value)...)
	}
	return args
}
