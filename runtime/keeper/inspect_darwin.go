package keeper

import (
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"
)

// argsOf reads kern.procargs2: the count of arguments, the executable, padding, and then the arguments.
func argsOf(pid int) []string {
	const countSize = 4
	data, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(data) < countSize {
		return nil
	}
	_, rest, _ := strings.Cut(string(data[countSize:]), "\x00")
	words := strings.Split(strings.TrimLeft(rest, "\x00"), "\x00")
	return words[:min(len(words), int(binary.NativeEndian.Uint32(data)))]
}

// Dir returns the directory that the program's shell gave it in PWD. The real one is not to be had without cgo.
func (p Program) Dir() string {
	for _, entry := range p.Environ() {
		if dir, ok := strings.CutPrefix(entry, "PWD="); ok {
			return dir
		}
	}
	return ""
}

// OpenFiles returns the paths that the program has open, and whether this system tells them.
func (Program) OpenFiles() (paths []string, known bool) { return nil, false }
