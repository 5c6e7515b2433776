package doctor

import (
	"fmt"
	"strings"
)

// checkKeeper reports an upgrade that was rolled back, and what a keeper of an older release cannot do.
func (e *exam) checkKeeper() {
	d := e.daemon
	if d.UpgradeError != "" {
		e.add(Warn, "", "the last upgrade was rolled back: "+d.UpgradeError,
			"See the daemon's log, install a binary that works, and run `harness daemon restart`.")
	}
	if len(d.KeeperLacks) > 0 {
		e.add(Warn, "", fmt.Sprintf("its keeper (%s) cannot %s", d.KeeperVersion, strings.Join(d.KeeperLacks, "; nor ")),
			"When its processes may end, run `harness daemon stop` and start the daemon again.")
	}
}
