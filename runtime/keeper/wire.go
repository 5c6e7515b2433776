package keeper

import (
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

// sendQueue sends messages in order from another goroutine, so that the keeper's loop never
// waits for a controller. Descriptors in a queued message stay valid: the keeper closes one
// only at a request that the controller makes after it has received that descriptor.
type sendQueue struct {
	wire *wire

	mu      sync.Mutex
	pending []*message
	sending bool
}

func (q *sendQueue) add(m *message) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending = append(q.pending, m)
	if !q.sending {
		q.sending = true
		go q.flush()
	}
}

func (q *sendQueue) flush() {
	for {
		q.mu.Lock()
		batch := q.pending
		q.pending = nil
		q.sending = len(batch) > 0
		q.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for _, m := range batch {
			_ = q.wire.send(m) // it fails only when the controller has gone
		}
	}
}
