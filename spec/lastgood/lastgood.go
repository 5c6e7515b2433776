// Package lastgood keeps a copy of each accepted file. A copy is the file's own
// text under one comment line, so that a person can read it and put it back.
package lastgood

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"harness/schema"
	"harness/spec/disk"
)

const (
	version = 1
	marker  = "# harness last-good "
	// A project's copy also holds the prompts that it names.
	maxCopy = 1 << 30
)

// Copy is an accepted file and what must be remembered with it.
type Copy struct {
	// Path is where the file was read. A scratchpad has its name here.
	Path string `json:"path"`
	Text string `json:"-"`
	// Global is the global file that a drop-in belongs to, or Path for that file itself.
	Global     string   `json:"global,omitempty"`
	Scratchpad bool     `json:"scratchpad,omitempty"`
	Project    *Project `json:"project,omitempty"`
	// Env holds the accepted contents of its env files. Release 0.1.0 neither writes nor reads it.
	Env map[string][]byte `json:"env,omitempty"`
	// Exec holds the digests that depend on an env file, for a reader that has no Env.
	Exec map[string]string `json:"exec,omitempty"`
}

// Project is what the git guard knows of a project.
type Project struct {
	Name string `json:"name"`
	// Files holds the accepted contents of the files that the project names.
	Files map[string][]byte `json:"files,omitempty"`
	// Raw is the file as it was on disk, where line ends or a byte-order mark set it apart from Text.
	Raw []byte `json:"raw,omitempty"`
	// Index holds the git index entries at acceptance; nil if git could not tell.
	Index map[string]string `json:"index"`
	// Wire says that the definitions came from a client and are not the file's.
	Wire    bool `json:"wire,omitempty"`
	Waiting bool `json:"waiting,omitempty"`
}

type header struct {
	Version int    `json:"version"`
	Sum     string `json:"sha256"`
	// Removed occurs only in the journal of release 0.1.0.
	Removed bool `json:"removed,omitempty"`
	*Copy
}

func sum(text string) string {
	s := sha256.Sum256([]byte(text))
	return hex.EncodeToString(s[:])
}

func fileName(path string) string {
	base := strings.TrimSuffix(filepath.Base(path), ".toml")
	return fmt.Sprintf("%s-%.64s.toml", sum(path)[:16], base)
}

func (c *Copy) encode() ([]byte, error) {
	line, err := json.Marshal(header{Version: version, Sum: sum(c.Text), Copy: c})
	return fmt.Appendf(nil, "%s%s\n%s", marker, line, c.Text), err
}

// ReadAll returns the copies in dir and the paths of those that are damaged.
func ReadAll(dir string) (copies []*Copy, damaged []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		c, err := read(path)
		switch {
		case err == nil:
			copies = append(copies, c)
		case errors.Is(err, schema.ErrNewer):
			return nil, nil, fmt.Errorf("%s was %w", path, err)
		case !errors.Is(err, fs.ErrNotExist):
			damaged = append(damaged, path)
		}
	}
	return copies, damaged, err
}

func read(path string) (*Copy, error) {
	data, err := disk.ReadNow(path, maxCopy)
	if err != nil {
		return nil, err
	}
	h, err := decode(string(data))
	return h.Copy, err
}

func decode(data string) (header, error) {
	line, text, _ := strings.Cut(data, "\n")
	h := header{Copy: &Copy{Text: strings.Clone(text)}}
	err := json.Unmarshal([]byte(strings.TrimPrefix(line, marker)), &h)
	switch {
	case h.Version > version:
		return header{}, schema.ErrNewer
	case err != nil:
		return header{}, err
	case h.Sum != sum(text):
		return header{}, errors.New("the checksum does not match")
	}
	return h, nil
}

// Migrate turns the journal that a killed release 0.1.0 may have left into
// ordinary copies. Each record is a line with its length, and then a copy.
func Migrate(dir string) error {
	journal := filepath.Join(dir, ".journal")
	data, err := os.ReadFile(journal)
	if err != nil {
		return nil // mostly there is none, and ReadAll reports an unreadable directory
	}
	for rest := string(data); ; {
		line, after, _ := strings.Cut(rest, "\n")
		size, err := strconv.Atoi(line)
		if err != nil || size < 0 || size > len(after) {
			return os.Remove(journal)
		}
		rest = after[size:]
		h, err := decode(after[:size])
		if err != nil {
			continue // a torn record
		}
		if h.Removed {
			err = remove(dir, h.Path)
		} else {
			err = write(dir, h.Copy)
		}
		if err != nil {
			return err
		}
	}
}
