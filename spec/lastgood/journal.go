package lastgood

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"harness/spec/disk"
)

// The journal holds the copies that are not yet synced to their own files. One
// write adds to it, with no wait for the disk, and that is enough to outlive the
// process. If the machine fails instead, the copies before them are still whole.
const journalName = ".journal"

// batch maps a path to its latest copy, which may be a removal.
type batch map[string]*Copy

// readJournal also returns the length of the part that is whole.
func readJournal(dir string) (b batch, whole int64) {
	b = batch{}
	rest, _ := disk.ReadNow(filepath.Join(dir, journalName), maxCopy) // mostly there is none
	for {
		line, after, _ := bytes.Cut(rest, []byte("\n"))
		size, err := strconv.Atoi(string(line))
		if err != nil || size < 0 || size > len(after) {
			return b, whole
		}
		c, err := decode(after[:size])
		if err != nil {
			return b, whole
		}
		b[c.Path], rest, whole = c, after[size:], whole+int64(len(line)+1+size)
	}
}

// writeJournal writes copies at an offset, over any torn record, and returns where they end.
func writeJournal(dir string, offset int64, copies []*Copy) (int64, error) {
	var records []byte
	for _, c := range copies {
		data, err := c.encode()
		if err != nil {
			return offset, err
		}
		records = append(fmt.Appendf(records, "%d\n", len(data)), data...)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return offset, err
	}
	f, err := os.OpenFile(filepath.Join(dir, journalName), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return offset, err
	}
	_, err = f.WriteAt(records, offset)
	if err = errors.Join(err, f.Close()); err != nil {
		return offset, err
	}
	return offset + int64(len(records)), nil
}
