package keeper

import (
	"time"

	"golang.org/x/sys/unix"
)

// Awake reads a clock that all processes share and that stands still during a suspend.
func Awake() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(awakeClock, &now) // fails only for a clock that does not exist
	return time.Duration(now.Nano())
}
