package memory

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapProgram drops this process's hold on the pages of its own code. Starting up
// maps nearly all of the binary, the dashboard included, and little of it is used
// again. What is used comes back from the page cache.
func unmapProgram() {
	smaps, _ := os.ReadFile("/proc/self/smaps") // without it there is nothing to do
	var start, end uintptr
	clean := false
	for line := range strings.Lines(string(smaps)) {
		switch fields := strings.Fields(line); {
		case len(fields) >= 5 && !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			fromFile, readOnly := fields[4] != "0", fields[1] == "r-xp" || fields[1] == "r--p"
			clean = err == nil && fromFile && readOnly
		case len(fields) == 3 && (fields[0] == "Anonymous:" || fields[0] == "Swap:"):
			// A page that a linker or a debugger has written to is not the file's any more.
			clean = clean && fields[1] == "0"
		case clean && len(fields) > 0 && fields[0] == "VmFlags:":
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
