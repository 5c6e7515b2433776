package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"github.com/kballard/go-shellquote"
	"golang.org/x/sys/unix"
)

// ErrUntrusted matches the error of a file whose contents another user can choose.
var ErrUntrusted = errors.New("another user can change the file")

// untrusted is an ErrUntrusted that names the cause and the fix.
type untrusted string

func (u untrusted) Error() string        { return string(u) }
func (u untrusted) Is(target error) bool { return target == ErrUntrusted }

// CheckWriters refuses a file or directory that anyone can write, or replace through a directory
// on the way to it. Write access for a group passes: its owner has chosen who is in that group.
// If some part of the path cannot be examined, it returns that error.
func CheckWriters(path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	steps := Steps(path)
	checked := map[string]bool{"/": true}
	for _, step := range steps {
		if err := checkReplaceable(step, checked); err != nil {
			return err
		}
	}
	return CheckMode(steps[len(steps)-1])
}

// CheckMode is CheckWriters for a path whose directory has passed already, and which is no link.
func CheckMode(path string) error {
	st, err := lstat(path)
	if err == nil && anyoneCanWrite(path, st) {
		return worldWritable(path, st)
	}
	return err
}

// CheckOwner refuses a file, or a link on the way to it, that belongs neither to this user nor to root.
func CheckOwner(path string) error {
	for _, step := range Steps(path) {
		st, err := lstat(step)
		if err != nil {
			return err
		}
		if !ownedByUsOrRoot(st) {
			return untrusted(fmt.Sprintf("%s belongs to another user (%s); work in a copy of your own, "+
				"or read it and run `%s`", step, userName(st.Uid), chown(step)))
		}
	}
	return nil
}

// ReadTrusted is ReadFile for a file that must pass CheckWriters.
func ReadTrusted(path string, limit int64) ([]byte, error) {
	data, err := ReadFile(path, limit)
	if err != nil {
		return nil, err
	}
	// Checking after the read leaves nobody a moment in which to create the file unchecked.
	return Within(path, Timeout, func() ([]byte, error) {
		if err := CheckWriters(path); err != nil {
			return nil, err
		}
		return data, nil
	})
}

// checkReplaceable refuses an entry if anyone can put another in its place, or in that of one of its parents.
func checkReplaceable(entry string, checked map[string]bool) error {
	if checked[entry] {
		return nil
	}
	checked[entry] = true
	dir := filepath.Dir(entry)
	if err := checkReplaceable(dir, checked); err != nil {
		return err
	}
	dirStat, err := lstat(dir)
	if err != nil || !anyoneCanWrite(dir, dirStat) {
		return err
	}
	if dirStat.Mode&unix.S_ISVTX == 0 {
		return worldWritable(dir, dirStat)
	}
	// In a sticky directory, such as /tmp, anyone can add an entry, and only its owner can replace it.
	st, err := lstat(entry)
	if err == nil && !ownedByUsOrRoot(st) {
		return untrusted(fmt.Sprintf("%s belongs to another user (%s), and anyone can add files to %s; "+
			"move your config elsewhere, or read it and run `%s`", entry, userName(st.Uid), dir, chown(entry)))
	}
	return err
}

// anyoneCanWrite is false on a read-only mount: Kubernetes gives the directory of a ConfigMap mode 0777.
func anyoneCanWrite(path string, st *unix.Stat_t) bool {
	return st.Mode&unix.S_IWOTH != 0 && !errors.Is(unix.Access(path, unix.W_OK), unix.EROFS)
}

func worldWritable(path string, st *unix.Stat_t) error {
	return untrusted(fmt.Sprintf("anyone can write to %s (mode %04o); look it over, then run `%s`",
		path, st.Mode&^unix.S_IFMT, shellquote.Join("chmod", "o-w", path)))
}

func ownedByUsOrRoot(st *unix.Stat_t) bool { return st.Uid == 0 || int(st.Uid) == os.Geteuid() }

func chown(path string) string {
	return shellquote.Join("sudo", "chown", "-h", userName(uint32(os.Geteuid())), path)
}

func userName(uid uint32) string {
	id := strconv.FormatUint(uint64(uid), 10)
	if u, err := user.LookupId(id); err == nil {
		return u.Username
	}
	return id
}

func lstat(path string) (*unix.Stat_t, error) {
	var st unix.Stat_t
	if err := unix.Lstat(path, &st); err != nil {
		return nil, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return &st, nil
}
