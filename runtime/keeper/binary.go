package keeper

import (
	"fmt"
	"os"
)

// binaryFile is an executable that is held open, so that it outlives being replaced on disk.
type binaryFile struct{ *os.File }

func openBinary(path string) (*binaryFile, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("open the controller's executable: %w", err)
	}
	return &binaryFile{f}, nil
}

func (b *binaryFile) path() string {
	if IsAt(b.File, b.Name()) {
		return b.Name()
	}
	return pathOfOpen(b.File)
}

// IsAt reports whether path still leads to an open file.
func IsAt(f *os.File, path string) bool {
	open, _ := f.Stat()
	named, _ := os.Stat(path)
	return os.SameFile(open, named) // false if either is nil
}

// setUpgrade has the next controller start from the binary at path.
func (k *keeper) setUpgrade(path string) error {
	b, err := openBinary(path)
	if err != nil {
		return err
	}
	r := &k.restarts
	if r.upgrade != nil && r.upgrade != k.controller.binary {
		r.upgrade.Close()
	}
	r.upgrade = b
	r.upgradeError = ""
	return nil
}

// markWorking makes the controller's binary the one to go back to.
func (k *keeper) markWorking(c *controller) {
	r := &k.restarts
	c.working = true
	r.failures = 0
	r.hangs = 0
	if c.binary != r.lastGood {
		r.lastGood.Close()
		r.lastGood = c.binary
	}
	if r.upgrade == c.binary {
		r.upgrade = nil
	}
}

// rollBack gives up an upgrade whose controller ended before it worked.
func (k *keeper) rollBack(cause error) {
	r := &k.restarts
	k.Log.Error(cause, "the new binary did not start; going back to the one that worked", "executable", r.upgrade.Name())
	r.upgradeError = fmt.Sprintf("%s did not start: %v", r.upgrade.Name(), cause)
	r.upgrade.Close()
	r.upgrade = nil
	r.hangs = 0
}
