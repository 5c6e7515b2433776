package terminal

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

// The attach protocol is a sequence of frames in each direction: a type, a
// big-endian 32-bit length and a payload. Unknown types are skipped. A
// connection that ends without frameEnded may be made again.
const (
	// frameOutput carries bytes for the viewer's terminal.
	frameOutput = 'o'
	// frameViewOnly says that input will be refused.
	frameViewOnly = 'v'
	// frameEnded says that the process has gone.
	frameEnded = 'e'
	// frameInput carries what the viewer typed.
	frameInput = 'i'
	// frameResize carries the viewer's columns and rows, as 16 bits each.
	frameResize = 'r'
)

const (
	headerSize = 5
	maxPayload = 1 << 20
)

// appendFrames appends payload in as many frames as it needs.
func appendFrames(dst []byte, kind byte, payload []byte) []byte {
	for {
		n := min(len(payload), maxPayload)
		dst = binary.BigEndian.AppendUint32(append(dst, kind), uint32(n)) // at most maxPayload
		dst, payload = append(dst, payload[:n]...), payload[n:]
		if len(payload) == 0 {
			return dst
		}
	}
}

// readFrame reuses buf for the payload.
func readFrame(r io.Reader, buf []byte) (kind byte, payload []byte, err error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, nil, err
	}
	n := int(binary.BigEndian.Uint32(header[1:]))
	if n > maxPayload {
		return 0, nil, fmt.Errorf("attach: a frame of %d bytes is over the limit of %d", n, maxPayload)
	}
	payload = slices.Grow(buf[:0], n)[:n]
	_, err = io.ReadFull(r, payload)
	return header[0], payload, err
}

func (s size) encode() []byte {
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, uint16(s.Cols)), uint16(s.Rows)) // a terminal's size fits 16 bits
}

func decodeSize(p []byte) size {
	if len(p) < 4 {
		return size{}
	}
	return size{int(binary.BigEndian.Uint16(p)), int(binary.BigEndian.Uint16(p[2:]))}
}
