package keeper

import (
	"os"
	"strconv"
	"strings"
)

func argsOf(pid int) []string {
	return strings.Split(strings.TrimRight(string(readProc(procDir(pid)+"/cmdline", nil)), "\x00"), "\x00")
}

// Dir returns the program's working directory.
func (p Program) Dir() string {
	dir, _ := os.Readlink(procDir(p.PID) + "/cwd") // it may have ended, or be another user's
	return dir
}

// OpenFiles returns the paths that the program has open, and whether this system tells them.
func (p Program) OpenFiles() (paths []string, known bool) {
	dir := procDir(p.PID) + "/fd/"
	descriptors, _ := numbersIn(dir) // one that has ended has none
	for _, fd := range descriptors {
		if path, err := os.Readlink(dir + strconv.Itoa(fd)); err == nil {
			paths = append(paths, path)
		}
	}
	return paths, true
}
