package spec

import (
	"bytes"
	"errors"
	"io/fs"
	"sync"

	"harness/schema/envfile"
	"harness/spec/disk"
)

// content is what one read of a file gave: its bytes, or an error. It is immutable.
type content struct {
	data []byte
	err  error
	// text is the data as TOML is parsed from it, and vars the data as an env file.
	text func() string
	vars func() (map[string]string, error)
	// unexpanded lists the variables whose values refer to others.
	unexpanded func() []envfile.Assignment
}

func newContent(data []byte, err error) *content {
	return &content{
		data: data,
		err:  err,
		text: sync.OnceValue(func() string { return normalise(data) }),
		vars: sync.OnceValues(func() (map[string]string, error) {
			if err != nil {
				return nil, err
			}
			return envfile.Parse(data)
		}),
		unexpanded: sync.OnceValue(func() []envfile.Assignment { return envfile.Unexpanded(data) }),
	}
}

// unknownContent stands for contents that were in force but were not kept. No read equals it.
var unknownContent = newContent(nil, errors.New("its last good contents are not known"))

func absent(path string) *content {
	return newContent(nil, &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist})
}

func (c *content) missing() bool { return errors.Is(c.err, fs.ErrNotExist) }

// transient reports an error that may end without any event.
func (c *content) transient() bool {
	return errors.Is(c.err, disk.ErrBusy) || errors.Is(c.err, disk.ErrStuck)
}

func (c *content) equal(other *content) bool {
	switch {
	case c == other:
		return true
	case c == nil || other == nil:
		return false
	case c.err != nil && other.err != nil:
		return c.err.Error() == other.err.Error()
	}
	return c.err == nil && other.err == nil && bytes.Equal(c.data, other.data)
}

// shorterThan reports whether c could be old in mid-save: unreadable, or with fewer lines.
func (c *content) shorterThan(old *content) bool {
	return c != old && c.lines() < old.lines()
}

func (c *content) lines() int {
	data := bytes.TrimSpace(c.data)
	switch {
	case c.err != nil:
		return -1
	case len(data) == 0:
		return 0
	}
	return bytes.Count(data, []byte("\n")) + 1
}

// cause leaves out the path, which a located problem has already.
func cause(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err.Error()
	}
	return err.Error()
}
