package worktree

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// remoteProtocols reach neither a local path nor a command.
const remoteProtocols = "https:http:ssh:git"

// submodule is one that a commit names.
type submodule struct {
	name, path, commit string
}

// superproject is a tree whose submodules are to be checked out.
type superproject struct {
	dir string
	// userGitDir is the git directory of the user's own checkout of it, which may not exist.
	userGitDir string
	// trusted is true if its commit is the user's own HEAD.
	trusted bool
}

// checkOutSubmodules does without `git submodule init`, which would write to the config that a worktree shares with the user.
func (g Git) checkOutSubmodules(ctx context.Context, super superproject) error {
	submodules, err := g.submodules(ctx, super.dir)
	if err != nil {
		return err
	}
	for _, sub := range submodules {
		if err := g.checkOutSubmodule(ctx, super, sub); err != nil {
			return fmt.Errorf("submodule %q: %w", sub.path, err)
		}
	}
	return nil
}

func (g Git) submodules(ctx context.Context, dir string) (found []submodule, err error) {
	if _, err := os.Lstat(filepath.Join(dir, ".gitmodules")); os.IsNotExist(err) {
		return nil, nil
	}
	settings, err := g.run(ctx, dir, "config", "-z", "--file=.gitmodules", "--list")
	if err != nil {
		return nil, err
	}
	for setting := range strings.SplitSeq(settings, "\x00") {
		key, path, _ := strings.Cut(setting, "\n")
		name, isPath := strings.CutSuffix(strings.TrimPrefix(key, "submodule."), ".path")
		if !isPath || !filepath.IsLocal(name) || !filepath.IsLocal(path) {
			continue
		}
		entry, err := g.run(ctx, dir, "ls-files", "--stage", "--", ":(literal)"+path)
		if err != nil {
			return nil, err
		}
		if fields := strings.Fields(entry); len(fields) > 1 && fields[0] == "160000" {
			found = append(found, submodule{name: name, path: path, commit: fields[1]})
		}
	}
	return found, nil
}

// setting returns a submodule's key in a config file, or "".
func (g Git) setting(ctx context.Context, file string, sub submodule, key string) string {
	value, _ := g.run(ctx, "", "config", "--file="+file, "--get", "submodule."+sub.name+"."+key) // it fails for one that is not set
	return value
}

func (g Git) checkOutSubmodule(ctx context.Context, super superproject, sub submodule) error {
	userConfig := filepath.Join(super.userGitDir, "config")
	update := g.setting(ctx, userConfig, sub, "update")
	if update == "" {
		update = g.setting(ctx, filepath.Join(super.dir, ".gitmodules"), sub, "update")
	}
	if update == "none" || g.setting(ctx, userConfig, sub, "active") == "false" {
		return nil
	}
	inner := superproject{
		dir: filepath.Join(super.dir, sub.path), userGitDir: filepath.Join(super.userGitDir, "modules", sub.name), trusted: super.trusted,
	}
	// With no reflog, the commits that the clone passes through are not taken for the run's.
	args := []string{"-c", "submodule.active=.", "-c", "core.logAllRefUpdates=false"}
	env := slices.Clone(g.Env)
	userURL := g.setting(ctx, userConfig, sub, "url")
	switch {
	case userURL != "":
		// The user's own copy needs no network, and may have commits that were never pushed.
		source := userURL
		if _, err := g.run(ctx, "", "--git-dir="+inner.userGitDir, "--work-tree="+inner.dir, "cat-file", "-e", sub.commit); err == nil {
			source = inner.userGitDir
		}
		// A URL may hold a password, so it stays out of argv.
		args = append(args, "-c", "protocol.file.allow=always", "--config-env=submodule."+sub.name+".url=HARNESS_SUBMODULE_URL")
		env = append(env, "HARNESS_SUBMODULE_URL="+source)
	case !super.trusted:
		env = append(env, "GIT_ALLOW_PROTOCOL="+remoteProtocols)
	}
	args = append(args, "submodule", "update", "--quiet", "--checkout", "--", ":(literal)"+sub.path)
	if _, err := (Git{Env: env}).run(ctx, super.dir, args...); err != nil {
		return err
	}
	// git passes over a submodule whose name it finds unsafe, and would then take the directory for the superproject's.
	if _, err := os.Lstat(filepath.Join(inner.dir, ".git")); err != nil {
		return fmt.Errorf("git did not check it out; correct its entry in .gitmodules: %w", err)
	}
	if userURL != "" {
		if _, err := g.run(ctx, inner.dir, "config", "--", "remote.origin.url", userURL); err != nil {
			return err
		}
	}
	if err := g.ageIndex(ctx, inner.dir); err != nil {
		return err
	}
	return g.checkOutSubmodules(ctx, inner)
}
