// Package process is the controller's side of the processes that the keeper
// holds: it takes their output to the logs, and reports each exit once that is done.
package process

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/go-logr/logr"

	"harness/runtime/keeper"
	"harness/runtime/output"
	"harness/runtime/terminal"
)

// Command is a process to start.
type Command struct {
	keeper.Command

	// Unattended gives it end-of-file on its terminal while nobody is attached.
	Unattended bool
}

// Held is a process that an earlier controller started and did not release.
type Held struct {
	Token      string
	Identity   keeper.Identity
	Checkpoint []byte
}

// Exit is the end of a process whose output is all in its files.
type Exit struct {
	Token string
	keeper.Exit
}

// blobVersion rises only for a change that an older reader would get wrong; fields may be added freely.
const blobVersion = 1

// blob is what the keeper holds for later controllers.
type blob struct {
	Version int           `json:"version"`
	Output  output.Config `json:"output"`
	Pipes   bool          `json:"pipes,omitempty"`
	Stdin   bool          `json:"stdin,omitempty"`
	// Unattended is set when its terminal gives end-of-file while nobody is attached.
	Unattended bool `json:"unattended,omitempty"`
	// Checkpoint is the caller's.
	Checkpoint []byte `json:"note,omitempty"`
}

func (b blob) with(checkpoint []byte) []byte {
	b.Checkpoint = checkpoint
	data, _ := json.Marshal(b) // bytes, numbers and strings always encode
	return data
}

// Manager is safe for concurrent use. Only Start and HandOver wait for the keeper,
// and a token that it does not know is passed over.
type Manager struct {
	keeper *keeper.Client
	logs   *output.Logs
	onExit func(Exit)
	log    logr.Logger
	// reads bounds the buffers, and the threads that a slow disk can hold up.
	reads   chan struct{}
	readers sync.WaitGroup

	// starts is held for reading by each start, and guards leaving.
	starts  sync.RWMutex
	leaving bool

	mu        sync.Mutex
	processes map[string]*process
}

// Adopt takes on the keeper's processes, those that have exited unreleased
// included. onExit is called once for each process, from any goroutine.
func Adopt(c *keeper.Client, logs *output.Logs, onExit func(Exit), log logr.Logger) (*Manager, []Held, error) {
	m := &Manager{keeper: c, logs: logs, onExit: onExit, log: log, reads: make(chan struct{}, concurrentReads), processes: map[string]*process{}}
	listed, err := c.List(func(token string, e keeper.Exit) {
		p, _ := m.enter(token) // it may overtake the list
		p.exited(e)
	})
	if err != nil {
		return nil, nil, err
	}
	held, blobs := make([]Held, len(listed)), make([]blob, len(listed))
	for i, kept := range listed {
		if err := json.Unmarshal(kept.Blob, &blobs[i]); err != nil || blobs[i].Version != blobVersion {
			return nil, nil, fmt.Errorf("process %d was started by a version that this one cannot take over from; stop the daemon and start it again", kept.Identity.PID)
		}
		held[i] = Held{Token: kept.Token, Identity: kept.Identity, Checkpoint: blobs[i].Checkpoint}
	}
	if err := c.Resume(); err != nil {
		return nil, nil, err
	}
	for i, kept := range listed {
		p, _ := m.enter(kept.Token)
		m.follow(p, kept, blobs[i], !kept.Parked)
	}
	return m, held, nil
}

// enter returns the entry of a token, and whether this call made it.
func (m *Manager) enter(token string) (p *process, made bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p = m.processes[token]; p != nil {
		return p, false
	}
	p = &process{token: token, started: make(chan struct{}), woken: make(chan struct{})}
	m.processes[token] = p
	return p, true
}

// find returns nil for a process that is unknown or still starting.
func (m *Manager) find(token string) *process {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.processes[token]; p != nil {
		select {
		case <-p.started:
			return p
		default:
		}
	}
	return nil
}

func (m *Manager) forget(token string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.processes, token)
}

// Start starts a process, once for each token. Its onExit may come before Start returns.
// The checkpoint comes back from Adopt.
func (m *Manager) Start(cmd Command, logs output.Config, checkpoint []byte) (keeper.Identity, error) {
	m.starts.RLock()
	defer m.starts.RUnlock()
	if m.leaving {
		return keeper.Identity{}, keeper.ErrGone
	}
	p, made := m.enter(cmd.Token)
	if !made {
		<-p.started
		return p.identity, p.err
	}
	b := blob{Version: blobVersion, Output: logs, Pipes: cmd.Pipes, Stdin: cmd.Stdin != nil, Unattended: cmd.Unattended}
	cmd.Blob = b.with(checkpoint)
	kept, err := m.keeper.Spawn(cmd.Command)
	if err != nil {
		m.forget(cmd.Token)
		p.err = err
		close(p.started)
		return keeper.Identity{}, err
	}
	m.follow(p, kept, b, false)
	return kept.Identity, nil
}

// follow opens a process's logs and starts its readers.
func (m *Manager) follow(p *process, kept keeper.Process, b blob, crashed bool) {
	described := terminal.Process{Output: b.Output, StdinIsPrompt: b.Stdin, Unattended: b.Unattended, Parked: kept.State, Crashed: crashed}
	if !b.Pipes && len(kept.Output) > 0 {
		described.Master = kept.Output[0]
	}
	b.Checkpoint = nil
	p.identity, p.blob, p.hub = kept.Identity, b, terminal.Open(m.logs, described)
	p.mu.Lock()
	p.files = kept.Output
	p.mu.Unlock()
	if kept.Exit != nil {
		p.exited(*kept.Exit)
	}
	if len(kept.Output) == 0 || b.Pipes && len(kept.Output) < 2 {
		m.log.Error(syscall.EMFILE, "cannot read a process's output, so it is killed; raise the daemon's limit on open files", "pid", kept.Identity.PID)
		m.keeper.Kill(p.token)
	}
	close(p.started)
	m.readers.Go(func() { m.read(p) })
}

// Terminate asks a tree to end. onExit then waits until all of it has gone, or for Kill.
func (m *Manager) Terminate(token string, how keeper.StopPolicy) { m.keeper.Terminate(token, how) }

// Kill sends SIGKILL to a whole tree.
func (m *Manager) Kill(token string) { m.keeper.Kill(token) }

// SetCheckpoint replaces the checkpoint of a process that has started. It takes effect before any later call.
func (m *Manager) SetCheckpoint(token string, checkpoint []byte) {
	if p := m.find(token); p != nil {
		m.keeper.SetBlob(token, p.blob.with(checkpoint))
	}
}

// Release acknowledges an exit. Until then, and until its output has ended, every new controller is told of it.
func (m *Manager) Release(token string) {
	if p := m.find(token); p != nil && p.ended() {
		m.releaseAfter(p, &p.acknowledged)
	}
}

// releaseAfter sets one of the two conditions for the keeper to forget a process, which closes its terminal.
func (m *Manager) releaseAfter(p *process, condition *bool) {
	p.mu.Lock()
	*condition = true
	both := p.acknowledged && p.outputEnded
	p.mu.Unlock()
	if both {
		m.forget(p.token)
		m.keeper.Release(p.token)
	}
}

// LastOutput returns when a process last wrote, by keeper.Awake, or 0 if it has not under this controller.
func (m *Manager) LastOutput(token string) time.Duration {
	if p := m.find(token); p != nil {
		return time.Duration(p.lastOutput.Load())
	}
	return 0
}

// Terminal returns what a viewer attaches to.
func (m *Manager) Terminal(token string) (*terminal.Hub, bool) {
	if p := m.find(token); p != nil {
		return p.hub, true
	}
	return nil, false
}

// HandOver stops reading, and leaves unfinished lines with the keeper for the next controller.
func (m *Manager) HandOver() error {
	m.starts.Lock()
	m.leaving = true
	m.starts.Unlock()
	m.mu.Lock()
	processes := slices.Collect(maps.Values(m.processes))
	m.mu.Unlock()
	for _, p := range processes {
		p.leave()
	}
	m.readers.Wait()
	for _, p := range processes {
		m.keeper.Park(p.token, p.hub.Park())
	}
	return m.keeper.HandOver()
}
