package agent

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// fileFormat describes transcripts that are files of JSON lines, one for each
// session. Those of its sub-agents may lie under a directory of the same name.
type fileFormat struct {
	// holds reports whether a directory, named from the root, can have the subject's sessions.
	holds func(s *Subject, dir string) bool
	// identify reports whether a record says which session this is, where and since when.
	identify func(record gjson.Result) (session, bool)
	// reader returns a function that takes one file's records in order.
	reader func(t *tally) func(record gjson.Result)
	// message finds the message in a record, if it holds one.
	message func(record gjson.Result) (message, bool)
}

const extension = ".jsonl"

// clockSlack is how far a file's time can lag behind the clock.
const clockSlack = 2 * time.Second

// files is a store of such transcripts.
type files struct {
	*watch
	format *fileFormat
	logs   map[string]*logFile
	// sought holds, by id, the file of each resumed session that was searched for, or "".
	sought map[string]string
}

type logFile struct {
	tail
	// use is nil until the session is known to be the watch's own.
	use   func(gjson.Result)
	grown bool
	// pastEarlierRuns is set once a resumed session's first record of this process has been read.
	pastEarlierRuns bool
}

func (f *files) concerns(path string) bool {
	if s := f.sessions[path]; s != nil {
		return s.ownership != foreign
	}
	_, ok := within(f.root, path)
	return ok
}

func (f *files) discover(changed map[string]struct{}, _ bool) {
	if changed == nil {
		f.follow(f.root)
		f.list(f.root)
	}
	for path := range changed {
		if f.concerns(path) {
			f.visit(path)
		}
	}
	for _, id := range f.Claims.Resumed {
		f.seek(id)
	}
	if !f.Single {
		for id := range f.ids {
			f.seek(id)
		}
	}
}

// seek follows a resumed session's file, which stays with those of the directory in which it began.
func (f *files) seek(id string) {
	path, searched := f.sought[id]
	if !searched {
		found, _ := f.adapter.findFile(f.root, id) // one that is not found shows as a gap
		path = found.name
		f.sought[id] = path
	}
	if _, inRoot := within(f.root, path); inRoot {
		f.follow(filepath.Dir(path))
		f.visit(path)
	}
}

func (f *files) list(dir string) {
	entries, err := os.ReadDir(dir)
	f.countUnreadable(0, err)
	for _, entry := range entries {
		f.visit(filepath.Join(dir, entry.Name()))
	}
}

// parentOf returns the watch's own session under whose directory path lies.
func (f *files) parentOf(path string) *session {
	for ; len(path) > len(f.root); path = filepath.Dir(path) {
		if s := f.sessions[path+extension]; s != nil && s.ownership == own {
			return s
		}
	}
	return nil
}

func (f *files) visit(path string) {
	if !strings.HasSuffix(path, extension) {
		if dir, _ := within(f.root, path); f.format.holds(&f.Subject, dir) || f.parentOf(path) != nil {
			if info, err := os.Lstat(path); err == nil && info.IsDir() {
				f.follow(path)
				f.list(path)
			}
		}
		return
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.ModTime().Before(f.Started.Add(-clockSlack)) {
		return
	}
	s := f.sessions[path]
	if s == nil {
		s = &session{name: path}
		if parent := f.parentOf(filepath.Dir(path)); parent != nil {
			s.id, s.parent, s.ownership = path, parent.id, own
		}
		f.sessions[path] = s
	}
	if s.ownership == foreign {
		return
	}
	if f.logs[path] == nil {
		f.logs[path] = &logFile{tail: tail{path: path}}
	}
	s.modified = info.ModTime()
	s.size = info.Size()
	f.logs[path].grown = true
	if s.id != "" {
		return
	}
	// Bad lines are counted later, and only in a transcript that is ours.
	_, err = f.logs[path].read(f.final, func(record gjson.Result) bool {
		head, ok := f.format.identify(record)
		ok = ok && head.id != ""
		if ok {
			s.id = strings.Clone(head.id)
			s.parent = strings.Clone(head.parent)
			s.dir = resolve(strings.Clone(head.dir))
			s.created = head.created
		}
		return !ok
	})
	f.countUnreadable(0, err)
}

func (f *files) read(final bool) {
	for path, log := range f.logs {
		switch s := f.sessions[path]; {
		case s.ownership == foreign:
			delete(f.logs, path)
		case s.ownership == own && log.use == nil:
			log.tail = tail{path: path}
			log.use = f.format.reader(f.recorded)
			log.grown = true
			f.visit(strings.TrimSuffix(path, extension))
		}
	}
	// Sub-agents first, since a session's bill covers their calls.
	for _, top := range []bool{false, true} {
		for path, log := range f.logs {
			s := f.sessions[path]
			if s.ownership != own || !log.grown || top != (s.parent == "") {
				continue
			}
			if log.use == nil {
				log.use = f.format.reader(f.recorded)
			}
			log.grown = false
			f.readLog(log, s, final)
			f.lastActivity = later(f.lastActivity, s.modified)
			if latest := f.sessions[f.transcript]; top && (latest == nil || s.modified.After(latest.modified)) {
				f.transcript = path
			}
		}
	}
}

// readLog adds what is new in an own session's file to the tally.
func (f *files) readLog(log *logFile, s *session, final bool) {
	use := func(record gjson.Result) bool {
		if !record.Get("type").Exists() {
			f.countUnreadable(1, nil)
		}
		log.use(record)
		if s.parent == "" {
			f.hear(f.format.message(record))
		}
		return true
	}
	// A bad line that an earlier run of a resumed session left takes nothing from this one's figures.
	if s.parent == "" && s.created.Before(f.Started) && !log.pastEarlierRuns {
		f.countUnreadable(log.read(final, func(record gjson.Result) bool {
			log.pastEarlierRuns = f.recorded.counts(record.Get("timestamp").Time())
			return use(record) && !log.pastEarlierRuns
		}))
	}
	log.restarts = 0
	bad, err := log.read(final, use)
	f.countUnreadable(bad, err)
	f.lead.lostRecords = f.lead.lostRecords || bad > log.restarts || err != nil && log.offset < s.size
}
