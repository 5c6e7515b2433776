package keeper

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// protocol rises only for a change that an older peer would get wrong. Fields and
// operations may be added freely: an unknown field is skipped, an unknown operation refused.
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
	opUnlisten  op = "unlisten"  // Socket.Name
	opReady     op = "ready"     // this controller works, and takes signals
	opFail      op = "fail"      // Error
	opReplace   op = "replace"   // Path
	opHandOver  op = "handover"  // this controller is about to exit, having parked its output
	opShutdown  op = "shutdown"  // no controller follows this one
	opList      op = "list"      // answered by an opHeld for each process; opExit follows from then on
	opResume    op = "resume"    // output is being read again, so what was parked is stale
	opSpawn     op = "spawn"     // Token, Exec, Blob, and stdin as the body; replies like opHeld
	opTerminate op = "terminate" // Token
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

// wire is one end of the socket pair. Any goroutine may send; one receives.
type wire struct {
	conn    *net.UnixConn
	sending sync.Mutex
}

func (w *wire) send(m *message) error {
	header, err := json.Marshal(m)
	if err != nil {
		return err
	}
	frame := make([]byte, 0, prefixSize+len(header))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(header)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(m.body)))
	frame = append(frame, header...)
	var rights []byte
	if len(m.fds) > 0 {
		rights = unix.UnixRights(m.fds...)
	}

	w.sending.Lock()
	defer w.sending.Unlock()
	n, _, err := w.conn.WriteMsgUnix(frame, rights, nil)
	// With no room for descriptors, macOS refuses instead of waiting, and so does Linux with too many in flight.
	for errors.Is(err, syscall.EMSGSIZE) || errors.Is(err, syscall.ETOOMANYREFS) {
		time.Sleep(time.Millisecond)
		n, _, err = w.conn.WriteMsgUnix(frame, rights, nil)
	}
	if err == nil && (n < len(frame) || len(m.body) > 0) {
		_, err = (&net.Buffers{frame[n:], m.body}).WriteTo(w.conn)
	}
	return err
}

// receive never reads past its frame, so that descriptors stay with their message.
func (w *wire) receive() (*message, error) {
	var prefix [prefixSize]byte
	control := make([]byte, unix.CmsgSpace(4*maxFDs))
	n, controlSize, _, _, err := w.conn.ReadMsgUnix(prefix[:], control)
	if err != nil {
		return nil, err
	}
	m := &message{}
	if parts, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(parts) > 0 {
		m.fds, _ = unix.ParseUnixRights(&parts[0]) // whoever expects some notices that they are missing
	}
	if _, err := io.ReadFull(w.conn, prefix[n:]); err != nil {
		return nil, err
	}
	headerSize := int(binary.BigEndian.Uint32(prefix[:]))
	data := make([]byte, headerSize+int(binary.BigEndian.Uint32(prefix[4:])))
	if _, err := io.ReadFull(w.conn, data); err != nil {
		return nil, err
	}
	if len(data) > headerSize {
		m.body = data[headerSize:]
	}
	if err := json.Unmarshal(data[:headerSize], m); err != nil {
		return nil, fmt.Errorf("decode frame: %w", err)
	}
	return m, nil
}
