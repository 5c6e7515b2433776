package launch

import (
	"bytes"
	stdcontext "context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"harness/runtime/agent"
	"harness/runtime/git"
	"harness/runtime/helper"
)

// invokeAgent gives c the argv of an agent's one-shot, or of a takeover. c has its prompt and environment.
func (r *Request) invokeAgent(adapter *agent.Adapter, c *Command, asksForResult bool) error {
	in := agent.Invocation{
		Harness: r.Harness, Workdir: c.Dir, AsksForResult: asksForResult,
		GitDirs: func() (string, string) { return gitDirs(c.Dir, c.Env) },
	}
	if r.Run != nil && r.Run.ResultFile != "" {
		in.ResultDir = filepath.Dir(r.Run.ResultFile)
	}
	if r.Run != nil && r.Run.Resume != "" {
		var err error
		in.Resume, err = adapter.Find(r.Harness, c.Dir, c.Env, r.Run.Resume)
		if errors.Is(err, agent.ErrGone) && !r.Run.IsReply && !r.IsTakeover {
			c.Note = err.Error() + "; this run begins a new one"
		} else if err != nil {
			return err
		}
	}
	c.Resumes = in.Resume
	if r.IsTakeover {
		c.Argv = adapter.Interactive(in)
		return nil
	}
	c.Argv = adapter.OneShot(in, c.Prompt)
	c.Pipes = adapter.Structured
	c.Env = adapter.Environment(in, c.Env)
	return nil
}

// gitDirs returns the git directory of the tree that holds dir, and the one that all its worktrees share; or "" for both.
func gitDirs(dir string, env []string) (own, common string) {
	// A home that is kept in git is not the repository of every directory in it.
	env = append(slices.Clone(env), "GIT_CEILING_DIRECTORIES="+os.Getenv("HOME"))
	out, err := git.Client{Env: env}.Run(stdcontext.Background(), dir, "rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir")
	if err != nil {
		return "", ""
	}
	own, common, _ = strings.Cut(out, "\n")
	return own, common
}

// FetchConversation readies the conversation that c resumes, if any, for c's directory. It may keep a file in scratch meanwhile.
func (c *Command) FetchConversation(ctx stdcontext.Context, r Request, scratch string) error {
	adapter, isAgent := agent.For(r.Harness.Kind)
	if !isAgent || c.Resumes == nil {
		return nil
	}
	return adapter.Fetch(ctx, c.Resumes, scratch, func(ctx stdcontext.Context, stdout *os.File, args ...string) error {
		path, err := LookPath(adapter.Executable, c.Dir, c.Env)
		if err != nil {
			return err
		}
		var stderr bytes.Buffer
		cmd := helper.Command(ctx, path, args...)
		cmd.Dir = c.Dir
		cmd.Env = c.Env
		cmd.Stderr = &stderr
		if stdout != nil {
			cmd.Stdout = stdout
		}
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s %s: %w: %.300q", adapter.Executable, args[0], err, strings.TrimSpace(stderr.String()))
		}
		return nil
	})
}
