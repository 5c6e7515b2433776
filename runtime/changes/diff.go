package changes

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"

	"harness/schema/result"
)

// maxFileInDiff is the size of the largest file that a patch holds. To compare a file, git reads all of it into memory.
const maxFileInDiff = 32 << 20

// writeDiff writes the patch from the base to the tree, and adds its figures to summary.
func (s *snapshot) writeDiff(ctx context.Context, patch io.Writer, summary *result.Changes) (err error) {
	base := s.Base
	if base == "" {
		if base, err = s.scratch.run(ctx, "mktree"); err != nil {
			return err
		}
	}
	compare := func(options ...string) []string {
		return slices.Concat([]string{"diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv"}, options, []string{base, s.Tree, "--"})
	}
	before := summary.Files
	err = s.scratch.each(ctx, func(entry string) { summary.Add(s.parseNumstat(entry)) }, compare("-z", "--numstat")...)
	if err != nil || summary.Files == before {
		return err
	}
	large, err := s.largeFiles(ctx, compare("-z", "--raw"))
	if err != nil {
		return err
	}
	args := compare("--patch", "--binary", "--src-prefix=a/"+s.prefix, "--dst-prefix=b/"+s.prefix)
	for _, path := range large {
		args = append(args, ":(exclude,literal)"+path)
		summary.NotInDiff = append(summary.NotInDiff, s.prefix+path)
	}
	return s.scratch.write(ctx, patch, args...)
}

func (s *snapshot) parseNumstat(entry string) result.FileChange {
	added, rest, _ := strings.Cut(entry, "\t")
	deleted, path, _ := strings.Cut(rest, "\t")
	file := result.FileChange{Path: s.prefix + path, Binary: added == "-"}
	file.Insertions, _ = strconv.Atoi(added) // a binary file has no count
	file.Deletions, _ = strconv.Atoi(deleted)
	return file
}

// largeFiles returns the changed paths that are, or were, over maxFileInDiff. rawDiff is the command that lists the changes.
func (s *snapshot) largeFiles(ctx context.Context, rawDiff []string) (large []string, err error) {
	// Entries come in pairs: ":MODE MODE ID ID STATUS", and then the path.
	var paths, ids []string
	err = s.scratch.each(ctx, func(entry string) {
		if len(ids) > 2*len(paths) {
			paths = append(paths, entry)
		} else {
			ids = append(ids, strings.Fields(entry)[2:4]...)
		}
	}, rawDiff...)
	if err != nil {
		return nil, err
	}
	sizes, err := s.scratch.feed(ctx, lines(ids), "cat-file", "--batch-check=%(objectsize)", "--buffer")
	for i, line := range strings.Split(sizes, "\n") {
		// The line says "missing" for the side on which the file is absent.
		if size, err := strconv.ParseInt(line, 10, 64); err == nil && size > maxFileInDiff {
			large = append(large, paths[i/2])
		}
	}
	return slices.Compact(large), err
}
