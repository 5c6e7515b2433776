// Package git is the one way in which Harness calls git. It runs no hook of a
// repository, and ignores the variables that would point git at another one.
package git

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"

	"harness/runtime/helper"
)

// ignoredVariables change which repository or files a command means. A process
// that a git hook started inherits some of them.
var ignoredVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES",
	"GIT_COMMON_DIR", "GIT_PREFIX", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
}

// quotedRunes is how much an error quotes of each end of what git said.
const quotedRunes = 1000

// Client runs git commands.
type Client struct {
	// Env is git's environment, which supplies its credentials.
	Env []string
	// Interactive lets git ask for credentials on the caller's terminal.
	Interactive bool
	// Stdin, if not nil, is git's standard input.
	Stdin io.Reader
}

// Command returns a command that acts as if started in dir, or in the caller's directory if dir is "".
func (c Client) Command(ctx context.Context, dir string, args ...string) *exec.Cmd {
	// Hooks and fsmonitor may name programs in the tree, which may be a stranger's commit.
	// -C stands in for Cmd.Dir: a chdir to a dead mount between fork and exec can freeze this whole process.
	args = append([]string{"-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-C", dir}, args...)
	env := slices.DeleteFunc(slices.Clone(c.Env), isIgnored)
	env = append(env, "GIT_OPTIONAL_LOCKS=0", "LC_ALL=C")

	var cmd *exec.Cmd
	if c.Interactive {
		cmd = exec.CommandContext(ctx, "git", args...)
	} else {
		cmd = helper.Command(ctx, "git", args...).Cmd
		env = append(env, "GIT_TERMINAL_PROMPT=0")
	}
	cmd.Env = env
	cmd.Stdin = c.Stdin
	return cmd
}

func isIgnored(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains(ignoredVariables, name)
}

// Run runs a command and returns its output without the final newline. An error quotes what git said.
func (c Client) Run(ctx context.Context, dir string, args ...string) (string, error) {
	var stdout strings.Builder
	if err := c.Write(ctx, &stdout, dir, args...); err != nil {
		return "", err
	}
	return strings.TrimSuffix(stdout.String(), "\n"), nil
}

// Write is Run for output that may be large.
func (c Client) Write(ctx context.Context, stdout io.Writer, dir string, args ...string) error {
	var stderr bytes.Buffer
	cmd := c.Command(ctx, dir, args...)
	cmd.Stdout = stdout
	cmd.Stderr = &stderr
	err := cmd.Run()
	if err == nil {
		return nil
	}
	err = fmt.Errorf("git %s: %w", subcommand(args), err)
	said := []rune(strings.Join(strings.Fields(stderr.String()), " "))
	// The cause may come first, as from a filter, or last, after many warnings.
	if len(said) > 2*quotedRunes {
		said = slices.Concat(said[:quotedRunes], []rune(" ... "), said[len(said)-quotedRunes:])
	}
	if len(said) > 0 {
		err = fmt.Errorf("%w: %s", err, string(said))
	}
	return err
}

func subcommand(args []string) string {
	for i, arg := range args {
		isSetting := i > 0 && args[i-1] == "-c"
		if !isSetting && !strings.HasPrefix(arg, "-") {
			return arg
		}
	}
	return ""
}
