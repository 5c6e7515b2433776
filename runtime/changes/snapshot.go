package changes

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"harness/schema/result"
)

const gitlinkMode = "160000"

// snapshot is a tree as it is now.
type snapshot struct {
	result.State

	source, scratch repository
	// prefix is its path in the outermost tree, with a final slash, or "".
	prefix  string
	commits []result.Commit
	// nested holds the submodules and other repositories directly within it.
	nested []*snapshot
	// brokenSubmodule is true if a submodule has files but no repository, or a repository but no files.
	brokenSubmodule bool
	// stagedOnly is true if the index has a change to a file that is otherwise as in Head. No bundle holds that.
	stagedOnly bool
}

// take reads the tree that is at prefix in t. The base of a repository that the run made is "".
func take(ctx context.Context, t Tree, prefix, base string) (*snapshot, error) {
	dir := filepath.Join(t.Dir, prefix)
	s := &snapshot{prefix: prefix, source: existing(t.Env, filepath.Join(dir, ".git"))}
	at, err := s.source.locate(ctx)
	if err != nil {
		return nil, err
	}
	s.Repository = at.commonDir
	s.Head = s.source.resolve(ctx, "HEAD^{commit}")
	if base != "" {
		s.Base = s.source.resolve(ctx, base+"^{commit}")
	}
	if prefix == "" && (s.Base == "" || s.Head == "") {
		return nil, errors.New("its HEAD, or the commit that it started from, is missing")
	}
	if s.scratch, err = newScratch(ctx, s.source, at, dir, t.Scratch); err != nil {
		return nil, err
	}
	inner, err := s.readFiles(ctx, t.Scratch)
	if err != nil {
		return nil, err
	}
	if err := s.readCommits(ctx, at); err != nil {
		return nil, err
	}
	for _, path := range inner {
		if err := s.takeNested(ctx, t, path); err != nil {
			return nil, fmt.Errorf("%q: %w", path, err)
		}
	}
	s.brokenSubmodule = s.brokenSubmodule || s.hasRemovedSubmodule(filepath.Join(at.gitDir, "modules"))
	return s, nil
}

// hasRemovedSubmodule reports whether dir holds the repository of a submodule that is no longer in the tree, and may have commits.
func (s *snapshot) hasRemovedSubmodule(dir string) bool {
	if _, err := os.Lstat(filepath.Join(dir, "HEAD")); err == nil {
		return !slices.ContainsFunc(s.nested, func(inner *snapshot) bool { return inner.Repository == dir })
	}
	entries, _ := os.ReadDir(dir) // there is no directory without a submodule
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return e.IsDir() && s.hasRemovedSubmodule(filepath.Join(dir, e.Name()))
	})
}

// readFiles sets Tree and Uncommitted, and returns the paths of the repositories within.
// It does without `git add`, which runs `git status` in each submodule, under that one's config.
func (s *snapshot) readFiles(ctx context.Context, scratchDir string) (inner []string, err error) {
	staged, _ := s.scratch.run(ctx, "write-tree") // it fails amid a merge, whose sides are in commits
	// This also finds the edits to files that are marked assume-unchanged. Its exit code says only that there are some.
	_, _ = s.scratch.run(ctx, "update-index", "-q", "--unmerged", "--ignore-submodules", "--really-refresh")
	// Deletions go first, since a new file or link may take the place of a directory.
	tracked := []string{"diff-files", "-z", "--name-only", "--ignore-submodules=dirty"}
	for _, step := range []struct{ list, update []string }{
		{append(slices.Clip(tracked), "--diff-filter=D"), []string{"--force-remove"}},
		{tracked, []string{"--add", "--remove", "--replace"}},
		{[]string{"ls-files", "-z", "--others", "--exclude-standard"}, []string{"--add", "--replace"}},
	} {
		repositories, err := s.stage(ctx, scratchDir, step.list, step.update)
		if err != nil {
			return nil, err
		}
		inner = append(inner, repositories...)
	}
	if s.Tree, err = s.scratch.run(ctx, "write-tree"); err != nil {
		return nil, err
	}
	var committed string
	if s.Head != "" {
		committed = s.scratch.resolve(ctx, s.Head+"^{tree}")
	}
	s.Uncommitted = s.Tree != committed
	if s.stagedOnly, err = s.hasStagedOnly(ctx, staged, committed); err != nil {
		return nil, err
	}
	err = s.scratch.each(ctx, func(entry string) {
		if strings.HasPrefix(entry, gitlinkMode) {
			_, path, _ := strings.Cut(entry, "\t")
			inner = append(inner, path)
		}
	}, "ls-files", "-z", "--stage")
	slices.Sort(inner)
	return slices.Compact(inner), err
}

// hasStagedOnly reports whether staged, the tree of the index, adds or edits a file that Tree leaves as it is in committed, the tree of Head.
func (s *snapshot) hasStagedOnly(ctx context.Context, staged, committed string) (bool, error) {
	if staged == "" || staged == committed || staged == s.Tree || s.Head == "" {
		return false, nil
	}
	paths := map[string]bool{}
	changed := func(tree string, each func(path string)) error {
		return s.scratch.each(ctx, each, "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=d", "--ignore-submodules", s.Head, tree, "--")
	}
	err := changed(staged, func(path string) { paths[path] = true })
	if err == nil && len(paths) > 0 {
		err = changed(s.Tree, func(path string) { delete(paths, path) })
	}
	return len(paths) > 0, err
}

// stage gives update-index the paths that the command list prints, but for the untracked repositories, which it returns.
func (s *snapshot) stage(ctx context.Context, scratchDir string, list, update []string) (repositories []string, err error) {
	file, err := os.CreateTemp(scratchDir, "paths")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	paths := bufio.NewWriter(file)
	err = s.scratch.each(ctx, func(path string) {
		if repository, ok := strings.CutSuffix(path, "/"); ok {
			repositories = append(repositories, repository)
		} else {
			_, _ = paths.WriteString(path + "\x00") // Flush reports it
		}
	}, list...)
	if err := errors.Join(err, paths.Flush()); err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err == nil && size > 0 {
		args := slices.Concat([]string{"update-index"}, update, []string{"-z", "--stdin"})
		_, err = s.scratch.feed(ctx, io.NewSectionReader(file, 0, size), args...)
	}
	return repositories, err
}

func (s *snapshot) takeNested(ctx context.Context, t Tree, path string) error {
	prefix := s.prefix + path + "/"
	dir := filepath.Join(t.Dir, prefix)
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err != nil {
		files, _ := os.ReadDir(dir) // a submodule that is not checked out may have no directory
		s.brokenSubmodule = s.brokenSubmodule || len(files) > 0
		return nil
	}
	var base string
	if s.Base != "" {
		base = s.scratch.resolve(ctx, s.Base+":"+path)
	}
	inner, err := take(ctx, t, prefix, base)
	if err == nil {
		s.nested = append(s.nested, inner)
	}
	return err
}

// all returns the snapshot and every one within it.
func (s *snapshot) all() []*snapshot {
	all := []*snapshot{s}
	for _, inner := range s.nested {
		all = append(all, inner.all()...)
	}
	return all
}

// hasNestedWork reports whether a repository within the tree has edits, or commits that its remotes lack.
func (s *snapshot) hasNestedWork() bool {
	hasWork := func(inner *snapshot) bool { return inner.HasWork() || inner.stagedOnly || inner.hasNestedWork() }
	return s.brokenSubmodule || slices.ContainsFunc(s.nested, hasWork)
}
