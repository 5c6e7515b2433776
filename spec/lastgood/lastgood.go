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
	"strings"

	"harness/spec/disk"
)

const (
	version = 1
	marker  = "# harness last-good "
	// A project's copy also holds the prompts that it names.
	maxCopy = 1 << 30
)

// ErrNewer says that a later release wrote a copy.
var ErrNewer = errors.New("a newer version of harness wrote it; upgrade harness, or move the file away")

// Copy is an accepted file and what must be remembered with it.
type Copy struct {
	// Path is where the file was read. A scratchpad has its name here.
	Path string `json:"path"`
	Text string `json:"-"`
	// Global is the global file that a drop-in belongs to, or Path for that file itself.
	Global     string   `json:"global,omitempty"`
	Scratchpad bool     `json:"scratchpad,omitempty"`
	Project    *Project `json:"project,omitempty"`
	// Exec holds the digests that depend on an env file, for when that file cannot be read.
	Exec map[string]string `json:"exec,omitempty"`
	// Removed stands for the end of Path's copy. No reader is given one.
	Removed bool `json:"removed,omitempty"`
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
	if dir == "" {
		return nil, nil, nil
	}
	// The journal comes first, because it goes once its copies have their own files.
	recent, _ := readJournal(dir)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		switch c, err := read(path); {
		case errors.Is(err, ErrNewer):
			return nil, nil, fmt.Errorf("%s: %w", path, err)
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			damaged = append(damaged, path)
		case recent[c.Path] == nil:
			copies = append(copies, c)
		}
	}
	for _, c := range recent {
		if !c.Removed {
			copies = append(copies, c)
		}
	}
	return copies, damaged, err
}

// Read returns the copy of the file at path.
func Read(dir, path string) (*Copy, error) {
	switch recent, _ := readJournal(dir); {
	case recent[path] == nil:
		return read(filepath.Join(dir, fileName(path)))
	case recent[path].Removed:
		return nil, fs.ErrNotExist
	default:
		return recent[path], nil
	}
}

func read(path string) (*Copy, error) {
	data, err := disk.ReadNow(path, maxCopy)
	if err != nil {
		return nil, err
	}
	return decode(data)
}

func decode(data []byte) (*Copy, error) {
	line, text, _ := strings.Cut(string(data), "\n")
	h := header{Copy: &Copy{Text: strings.Clone(text)}}
	err := json.Unmarshal([]byte(strings.TrimPrefix(line, marker)), &h)
	switch {
	case h.Version > version:
		return nil, ErrNewer
	case err != nil:
		return nil, err
	case h.Sum != sum(text):
		return nil, errors.New("the checksum does not match")
	}
	return h.Copy, nil
}
