package edit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"harness/spec"
	"harness/spec/disk"
)

// ErrChanged refuses an edit that would undo someone else's.
var ErrChanged = errors.New("has changed since it was read; nothing was written, so try again")

// read takes a missing file for an empty one.
func read(path string) ([]byte, error) {
	data, err := spec.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// replaceFile renames data over the file that path leads to, if that still holds old.
func replaceFile(path string, old, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if to, err := os.Readlink(path); err == nil && !disk.Stat(path).Exists() {
		return fmt.Errorf("%s is a link to %s, which does not exist; repair or remove the link", path, to)
	}
	// The daemon would refuse the file, so the edit would never apply.
	if err := disk.CheckWriters(path); errors.Is(err, disk.ErrUntrusted) {
		return fmt.Errorf("nothing was written, because %w", err)
	}
	steps := disk.Steps(path)
	target := steps[len(steps)-1]
	dir, err := os.Open(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer dir.Close()
	// Writers of our own take turns. Where there are no locks, the comparison below still stands.
	_ = unix.Flock(int(dir.Fd()), unix.LOCK_EX)

	pending, err := renameio.TempFile(dir.Name(), target)
	if err != nil {
		return fmt.Errorf("%s cannot be replaced: %w", path, err)
	}
	defer func() { _ = pending.Cleanup() }()
	if err := copyAccess(target, pending.File); err != nil {
		return fmt.Errorf("%s %w", path, err)
	}
	if _, err := pending.Write(data); err != nil {
		return err
	}
	// The slow step comes before the comparison, to leave an editor the least time to slip in.
	if err := pending.Sync(); err != nil {
		return err
	}
	if now, err := read(path); err != nil {
		return err
	} else if !bytes.Equal(now, old) {
		return fmt.Errorf("%s %w", path, ErrChanged)
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	_ = dir.Sync() // not every file system can, and the edit is made
	return nil
}

// copyAccess gives to the owner, mode and extended attributes of the file at from, if there is one.
func copyAccess(from string, to *os.File) error {
	var st unix.Stat_t
	if err := unix.Stat(from, &st); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	// A rename would get past the file's own permissions.
	if st.Mode&0o222 == 0 || unix.Access(from, unix.W_OK) != nil {
		return errors.New("is read-only; change it where it comes from, or make it writable")
	}
	if err := to.Chown(int(st.Uid), int(st.Gid)); err != nil {
		return fmt.Errorf("would lose its owner (%d:%d); edit it as that user", st.Uid, st.Gid)
	}
	// These hold access lists and security labels. A file system may have none, or forbid some.
	names, value := make([]byte, 64<<10), make([]byte, 64<<10)
	n, _ := unix.Listxattr(from, names)
	for name := range strings.SplitSeq(string(names[:max(n, 0)]), "\x00") {
		if n, err := unix.Getxattr(from, name, value); err == nil {
			_ = unix.Fsetxattr(int(to.Fd()), name, value[:n], 0)
		}
	}
	return to.Chmod(fs.FileMode(st.Mode).Perm())
}
