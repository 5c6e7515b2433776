package spec

import (
	"errors"
	"io/fs"

	"harness/spec/disk"
)

// ReadTrusted is ReadFile for a file that is to be used where it stands. It refuses one that anyone can write.
func ReadTrusted(path string) ([]byte, error) { return disk.ReadTrusted(path, maxConfig) }

// checkTrust refuses a file whose contents another user can choose, since those decide what runs.
func checkTrust(path string, kind fileKind) error {
	if kind == projectFile {
		if err := disk.CheckOwner(path); err != nil {
			return err
		}
	}
	return disk.CheckWriters(path)
}

// trust fails a read that succeeded, if check refuses the file.
func (got *fetched) trust(check func() error) {
	if got.err != nil {
		return
	}
	got.err = check()
	if errors.Is(got.err, fs.ErrNotExist) {
		got.err = disk.ErrBusy // it was replaced since the read
	}
	if got.err != nil {
		got.data = nil
	}
}

// trustChanged reports whether checkTrust would now judge otherwise than at the read that gave readErr.
func trustChanged(key cacheKey, readErr error) bool {
	wasRefused := errors.Is(readErr, disk.ErrUntrusted)
	if readErr != nil && !wasRefused {
		return false
	}
	return wasRefused != errors.Is(checkTrust(key.path, key.kind), disk.ErrUntrusted)
}

// untrusted reports whether the file was refused by checkTrust.
func (c *content) untrusted() bool { return errors.Is(c.err, disk.ErrUntrusted) }
