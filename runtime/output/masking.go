package output

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// knownSecrets holds every secret that the daemon knows, behind the one Masker that all its users share.
type knownSecrets struct {
	// masker builds the Masker when it is first needed.
	masker atomic.Pointer[func() *Masker]

	mu         sync.Mutex
	configured []string
	// inUse counts the open writers that have each secret. A process keeps those that the config has since lost.
	inUse map[string]int
	// masked is what masker hides, sorted.
	masked []string
}

// SetSecrets sets the config's secrets, which are masked in every log, those of running processes included.
func (l *Logs) SetSecrets(secrets []string) {
	k := &l.secrets
	k.mu.Lock()
	defer k.mu.Unlock()
	k.configured = slices.Clone(secrets)
	k.update()
}

// Masker hides the config's secrets and those of every running process.
func (l *Logs) Masker() *Masker { return (*l.secrets.masker.Load())() }

func (k *knownSecrets) update() {
	all := slices.AppendSeq(slices.Clone(k.configured), maps.Keys(k.inUse))
	slices.Sort(all)
	all = slices.Compact(all)
	if k.masker.Load() == nil || !slices.Equal(all, k.masked) {
		k.masked = all
		k.masker.Store(new(sync.OnceValue(func() *Masker { return NewMasker(all) })))
	}
}

func (k *knownSecrets) acquire(secrets []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	allMasked := true
	for _, secret := range secrets {
		k.inUse[secret]++
		_, masked := slices.BinarySearch(k.masked, secret)
		allMasked = allMasked && masked
	}
	if !allMasked {
		k.update()
	}
}

// release leaves the secrets masked until the next update, so that a job's next run needs no new Masker.
func (k *knownSecrets) release(secrets []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, secret := range secrets {
		k.inUse[secret]--
		if k.inUse[secret] == 0 {
			delete(k.inUse, secret)
		}
	}
}

// masking keeps one writer's secrets known for as long as it is open.
type masking struct {
	logs    *Logs
	secrets []string
}

func (l *Logs) startMasking(secrets []string) masking {
	l.secrets.acquire(secrets)
	return masking{l, secrets}
}

func (m *masking) stopMasking() {
	m.logs.secrets.release(m.secrets)
	m.secrets = nil
}

// Masker returns the masker that is in force.
func (m *masking) Masker() *Masker { return m.logs.Masker() }

// maskedError is an error whose text has been masked. errors.Is and errors.As still see its cause.
type maskedError struct {
	text  string
	cause error
}

func (e maskedError) Error() string { return e.text }
func (e maskedError) Unwrap() error { return e.cause }

// Error returns err, which may be nil, with the credentials in its text masked.
func (m *Masker) Error(err error) error {
	if err == nil {
		return nil
	}
	return maskedError{m.String(err.Error()), err}
}
