package terminal

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Nothing tells a terminal that it is being read. So an end-of-file character is offered: soon after
// any output, which may be a question, and then less often. One that nobody takes is withdrawn,
// because a program that later left canonical mode would read it as a NUL.
const (
	firstEOFPause = 10 * time.Millisecond
	lastEOFPause  = time.Second
	eofOfferLasts = 3 * time.Millisecond

	endOfFile = 4 // Ctrl-D
)

// eofState belongs to an unattended process. For any other its timer is nil.
type eofState struct {
	timer *time.Timer
	pause time.Duration
	// offered is set while an end-of-file is the only input that can be waiting in the terminal.
	offered bool
}

// expectQuestion follows output.
func (h *Hub) expectQuestion() {
	if h.eof.timer != nil && h.eof.pause > firstEOFPause && !h.eof.offered {
		h.eof.pause = firstEOFPause
		h.eof.timer.Reset(firstEOFPause)
	}
}

// tickEOF makes an offer, or ends one.
func (h *Hub) tickEOF() {
	h.mu.Lock()
	defer h.mu.Unlock()
	attended := slices.ContainsFunc(h.viewers, func(v *viewer) bool { return v.refusal == "" })
	switch {
	case h.done:
		return
	case h.eof.offered:
		if taken := !h.withdrawEOF(); taken {
			h.eof.pause = firstEOFPause
		}
	case !attended && !h.inputWaits():
		writeNow(h.master, []byte{endOfFile})
		h.eof.offered = true
		h.eof.timer.Reset(eofOfferLasts)
		return
	}
	h.eof.timer.Reset(h.eof.pause)
	h.eof.pause = min(2*h.eof.pause, lastEOFPause)
}

// withdrawEOF ends an offer, and reports whether the end-of-file was still there.
func (h *Hub) withdrawEOF() (withdrawn bool) {
	withdrawn = h.eof.offered && h.inputWaits()
	h.eof.offered = false
	if withdrawn {
		h.withSlave(discardInput)
	}
	return withdrawn
}

// inputWaits reports whether a read of the terminal would return at once.
func (h *Hub) inputWaits() bool {
	waits := true
	h.withSlave(func(fd int) {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		waits = ready > 0 || err != nil
	})
	return waits
}

// withSlave opens the process's end of the PTY for a moment. Kept open, it would hide the end of the output.
func (h *Hub) withSlave(do func(fd int)) {
	h.control(func(master int) {
		if slave, err := openSlave(master); err == nil {
			do(slave)
			unix.Close(slave)
		}
	})
}
