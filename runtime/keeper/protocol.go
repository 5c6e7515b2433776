package keeper

import (
	"encoding/base64"
	"syscall"
	"time"
)

// protocol rises only for a change that an older peer would get wrong. Fields and
// operations may be added: an unknown field is skipped, an unknown operation refused.
// A field that must not be skipped needs a Feature.
const protocol = 1

const (
	// controllerFD is where a controller finds its end of the socket pair.
	controllerFD = 3
	prefixSize   = 8
	maxFDs       = 2
)

type op string

// What a controller asks. A request with an ID gets a reply, once every request before it has been taken in.
const (
	opHello     op = "hello"     // replies with Protocol and Info
	opListen    op = "listen"    // Socket; replies with its descriptor
	opListening op = "listening" // Socket.Name; replies with the Socket of that name, if there is one
	opUnlisten  op = "unlisten"  // Socket.Name
	opReady     op = "ready"     // this controller works, and takes signals
	opHeartbeat op = "heartbeat" // this controller is not stuck
	opFail      op = "fail"      // Error
	opReplace   op = "replace"   // Path
	opHandOver  op = "handover"  // this controller is about to exit, having parked its output
	opShutdown  op = "shutdown"  // no controller follows this one
	opList      op = "list"      // answered by an opHeld for each process; opExit follows from then on
	opResume    op = "resume"    // output is being read again, so what was parked is stale
	opSpawn     op = "spawn"     // Token, Exec, Blob, and stdin as the body; replies like opHeld
	opTerminate op = "terminate" // Token, Stop
	opKill      op = "kill"      // Token
	opBlob      op = "blob"      // Token, Blob
	opPark      op = "park"      // Token, and the state as the body
	opRelease   op = "release"   // Token
)

// What the keeper says.
const (
	opReply op = "reply" // ID, and Error and Errno if it failed
	opHeld  op = "held"  // Token, Identity, Blob, Exit, Parked with the state as the body, and the output descriptors
	opExit  op = "exit"  // Token, Exit
)

// message is one frame: two big-endian 32-bit lengths, which carry any descriptors, then the JSON, then the body.
type message struct {
	Op       op            `json:"op"`
	ID       uint64        `json:"id,omitempty"`
	Error    string        `json:"error,omitempty"`
	Errno    syscall.Errno `json:"errno,omitempty"`
	Protocol int           `json:"protocol,omitempty"`
	Info     Info          `json:"info,omitzero"`
	Socket   socket        `json:"socket,omitzero"`
	Path     text          `json:"path,omitempty"`
	Token    string        `json:"token,omitempty"`
	Exec     execution     `json:"exec,omitzero"`
	Stop     StopPolicy    `json:"stop,omitzero"`
	Identity Identity      `json:"identity,omitzero"`
	Blob     []byte        `json:"blob,omitempty"`
	Parked   bool          `json:"parked,omitempty"`
	Exit     *Exit         `json:"exit,omitempty"`

	body []byte
	fds  []int
}

type execution struct {
	Path  text          `json:"path"`
	Dir   text          `json:"dir"`
	Argv  []text        `json:"argv"`
	Env   []text        `json:"env"`
	Pipes bool          `json:"pipes,omitempty"`
	Stdin bool          `json:"stdin,omitempty"`
	Grace time.Duration `json:"grace,omitempty"`

	Stop          StopPolicy `json:"stop,omitzero"`
	EndsTree      bool       `json:"ends_tree,omitempty"`
	IgnoresHangUp bool       `json:"ignores_hang_up,omitempty"`
	Limits        Limits     `json:"limits,omitzero"`
}

type socket struct {
	Name    string `json:"name"`
	Network string `json:"network"`
	Address text   `json:"address"`
}

// text travels as base64, because JSON would replace bytes that are not UTF-8.
type text string

func (t text) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(t)), nil
}

func (t *text) UnmarshalText(data []byte) error {
	plain, err := base64.StdEncoding.AppendDecode(nil, data)
	*t = text(plain)
	return err
}

func convert[To, From ~string](from []From) []To {
	to := make([]To, len(from))
	for i, s := range from {
		to[i] = To(s)
	}
	return to
}

// remoteError is an error of the keeper's that still answers to errors.Is.
type remoteError struct {
	text  string
	errno syscall.Errno
}

func (e remoteError) Error() string { return e.text }

func (e remoteError) Unwrap() error {
	if e.errno == 0 {
		return nil
	}
	return e.errno
}
