// Package api is the control API's vocabulary and its client.
package api

import (
	"encoding/json"
	"time"

	"harness/schema"
	"harness/status"
)

// Code tells programs what kind of failure an Error is.
type Code string

// The codes of an Error.
const (
	CodeBadRequest        Code = "bad_request"
	CodeNotFound          Code = "not_found"
	CodeConflict          Code = "conflict"
	CodeInvalidProjectDef Code = "invalid_project_def"
	CodeUnavailable       Code = "unavailable"
	CodeInternal          Code = "internal"
)

// Error is the body of every reply that is not a success.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Daemon is the reply to GET /v1/daemon.
type Daemon struct {
	KeeperPID      int              `json:"keeper_pid"`
	ControllerPID  int              `json:"controller_pid"`
	Version        string           `json:"version"`
	KeeperVersion  string           `json:"keeper_version"`
	StartedAt      time.Time        `json:"started_at"`
	Config         string           `json:"config"`
	StateDir       string           `json:"state_dir"`
	Socket         string           `json:"socket"`
	Path           string           `json:"path"`
	Harnesses      int              `json:"harnesses"`
	ConfigErrors   []schema.Problem `json:"config_errors"`
	ConfigWarnings []schema.Problem `json:"config_warnings"`
	Listeners      []Listener       `json:"listeners"`
	// StorageError is the last failure to write, until a write succeeds.
	StorageError string `json:"storage_error,omitempty"`
	// StorageWarning says that the state directory is over max_state_size.
	StorageWarning string            `json:"storage_warning,omitempty"`
	Notifiers      []status.Notifier `json:"notifiers,omitempty"`
	// EnvLacks names the variables for ssh, proxies and certificates that the daemon does not have.
	EnvLacks []string `json:"env_lacks,omitempty"`
	// KeeperLacks lists what a keeper of this release can do and the running one cannot.
	KeeperLacks []string `json:"keeper_lacks,omitempty"`
	// UpgradeError says why the keeper went back from the binary of the last `daemon restart`.
	UpgradeError string `json:"upgrade_error,omitempty"`
	// AfterCrash says that the controller before this one did not hand over. It is nil from a controller of 0.1.0.
	AfterCrash *bool `json:"after_crash"`
}

// Listener is a port that [server] names.
type Listener struct {
	// Name is "webhook" or "metrics".
	Name string `json:"name"`
	// URL has the port that was bound, also where the config says 0.
	URL   string `json:"url,omitempty"`
	Error string `json:"error,omitempty"`
}

// Description is the reply to GET /v1/harnesses/{name}.
type Description struct {
	status.Harness
	// Definition has every key that applies, masked, with templates unrendered.
	Definition schema.Table `json:"definition"`
	// After holds the full names of the residents that it depends on.
	After []string `json:"after,omitempty"`
	// Origins says where each value came from: FILE:LINE, a package, or "default".
	Origins    map[string]string   `json:"origins"`
	History    []status.Transition `json:"history"`
	Runs       []status.Record     `json:"runs"`
	LastOutput time.Time           `json:"last_output,omitzero"`
	Log        string              `json:"log"`
}

// Verb is an order that takes a harness and answers with its status.
type Verb string

// The orders of POST /v1/harnesses/{name}/{verb}.
const (
	Start   Verb = "start"
	Stop    Verb = "stop"
	Restart Verb = "restart"
	Pause   Verb = "pause"
	Resume  Verb = "resume"
)

// Order is the optional body of a Verb.
type Order struct {
	// For is how long "start" overrides operating hours, such as "2h".
	For string `json:"for,omitempty"`
	// NoWait answers at once, not when the process has started or ended.
	NoWait bool `json:"no_wait,omitempty"`
}

// Retry is the body of POST /v1/harnesses/{name}/retry.
type Retry struct {
	RunID  int64 `json:"run_id,omitempty"`
	Failed bool  `json:"failed,omitempty"`
	// From is the job whose runs are repeated, if that is another.
	From string `json:"from,omitempty"`
}

// Reload is the optional body of POST /v1/reload.
type Reload struct {
	Wait    bool   `json:"wait,omitempty"`
	Timeout string `json:"timeout,omitempty"`
}

// Reloaded is the reply to POST /v1/reload.
type Reloaded struct {
	Harnesses      int              `json:"harnesses"`
	ConfigErrors   []schema.Problem `json:"config_errors"`
	ConfigWarnings []schema.Problem `json:"config_warnings"`
	// After a wait, Failed could not start and Pending had not converged in time.
	Failed  []status.Harness `json:"failed,omitempty"`
	Pending []status.Harness `json:"pending,omitempty"`
}

// Upgrade is the optional body of POST /v1/daemon/restart.
type Upgrade struct {
	// Executable becomes the controller; the default is the path that the daemon was started by.
	Executable string `json:"executable,omitempty"`
}

// Project is the body of POST /v1/projects.
type Project struct {
	Name      string                  `json:"name"`
	Root      string                  `json:"root"`
	Harnesses map[string]schema.Table `json:"harnesses"`
	// Digest, if set, is that of a Review. The request is refused if the files have changed since.
	Digest string `json:"digest,omitempty"`
}

// Scratchpad is the body of POST /v1/scratchpads. An empty name gets a fresh one.
type Scratchpad struct {
	Name       string       `json:"name"`
	Definition schema.Table `json:"definition"`
}

// Profile is an item of GET /v1/profiles.
type Profile struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	Harnesses   []string `json:"harnesses"`
	Autostart   bool     `json:"autostart"`
	// Active is true when its members count as enabled.
	Active bool `json:"active"`
}

// Overlay is the optional body of POST /v1/diff: Content is read as if it stood at As.
type Overlay struct {
	As      string `json:"as,omitempty"`
	Content []byte `json:"content,omitempty"`
}

// Diff is the reply to POST /v1/diff, and to registering or forgetting a project.
type Diff struct {
	Changes      []TableChange    `json:"changes"`
	Actions      []Action         `json:"actions"`
	ConfigErrors []schema.Problem `json:"config_errors"`
}

// TableChange is one table that is added, changed or removed.
type TableChange struct {
	// Table is the header without brackets, such as "harness.web".
	Table string `json:"table"`
	// Change is "added", "changed" or "removed".
	Change string      `json:"change"`
	File   string      `json:"file,omitempty"`
	Keys   []KeyChange `json:"keys,omitempty"`
	// Waiting marks a change that git brought and the next `harness up` would apply.
	Waiting bool `json:"waiting,omitempty"`
}

// KeyChange holds a key's masked values; one is absent for a key that is added or removed.
type KeyChange struct {
	Key string          `json:"key"`
	Old json.RawMessage `json:"old,omitempty"`
	New json.RawMessage `json:"new,omitempty"`
}

// Action is one step that the planner would take.
type Action struct {
	Harness string        `json:"harness"`
	Action  string        `json:"action"`
	Reason  status.Reason `json:"reason"`
}

// OrEmpty makes a list that is nil encode as [], and not as null.
func OrEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
