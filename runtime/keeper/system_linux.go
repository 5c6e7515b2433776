package keeper

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	awakeClock    = unix.CLOCK_MONOTONIC
	descriptorDir = "/proc/self/fd"
)

var bootID = sync.OnceValue(func() string {
	return string(bytes.TrimSpace(readProc("/proc/sys/kernel/random/boot_id", nil)))
})

// listsChildren reports whether the kernel was built with the files that name a thread's children.
var listsChildren = sync.OnceValue(func() bool {
	return unix.Access("/proc/thread-self/children", unix.R_OK) == nil
})

// becomeSubreaper makes the keeper the parent of descendants that lose theirs,
// so that a stop finds them without listing every process.
func becomeSubreaper() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// pathOfOpen names a file that may have no name left. A child's own descriptors are renumbered before its exec.
func pathOfOpen(f *os.File) string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), f.Fd()) }

func peerUID(fd int) (int, error) {
	cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return -1, err
	}
	return int(cred.Uid), nil
}

// descendants returns a table of the keeper's descendants, which reads only the processes that are
// looked up. held reports the keeper's own children, which need not be read to find the orphans.
func descendants(held func(pid int) bool) *processTable {
	if !listsChildren() {
		entries, _ := listProcesses() // groups are signalled even so
		return newProcessTable(entries)
	}
	t := &processTable{get: readProcess, children: childrenOf, sessions: map[int][]processInfo{}}
	// Orphans go to the main thread.
	for _, pid := range threadChildren(os.Getpid(), os.Getpid()) {
		if held(pid) {
			continue
		}
		if e, ok := readProcess(pid); ok {
			t.sessions[e.session] = append(t.sessions[e.session], e)
			t.orphans = append(t.orphans, e)
		}
	}
	return t
}

func listProcesses() ([]processInfo, error) {
	pids, err := numbersIn("/proc")
	entries := make([]processInfo, 0, len(pids))
	for _, pid := range pids {
		if e, ok := readProcess(pid); ok {
			entries = append(entries, e)
		}
	}
	return entries, err
}

func readProcess(pid int) (processInfo, bool) {
	var buf [512]byte
	stat := readProc(procDir(pid)+"/stat", buf[:0])
	// The name may hold anything, so fields count from the last parenthesis: proc_pid_stat(5), less three.
	const (
		state   = 0
		parent  = 1
		group   = 2
		session = 3
		threads = 17
		start   = 19
		pages   = 21
		ignored = 30
	)
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= ignored {
		return processInfo{}, false
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(string(fields[i]))
		return n
	}
	return processInfo{
		pid:     pid,
		parent:  number(parent),
		group:   number(group),
		session: number(session),
		start:   uint64(number(start)),
		ignored: uint64(number(ignored)),

		resident: int64(number(pages)) * int64(os.Getpagesize()),
		// A main thread that ends before the others reads as a zombie too.
		zombie: (fields[state][0] == 'Z' || fields[state][0] == 'X') && number(threads) <= 1,
	}, true
}

func childrenOf(pid int) []int {
	threads, _ := numbersIn(procDir(pid) + "/task") // one that has gone has none
	var children []int
	for _, thread := range threads {
		children = append(children, threadChildren(pid, thread)...)
	}
	return children
}

func threadChildren(pid, thread int) []int {
	var buf [256]byte
	list := readProc(procDir(pid)+"/task/"+strconv.Itoa(thread)+"/children", buf[:0])
	return numbers(strings.Fields(string(list)))
}

// readMark returns what setMark left in a process's limits, or 0.
func readMark(pid int) mark {
	return mark(numberAfter(readProc(procDir(pid)+"/limits", nil), "Max file locks"))
}

func environOf(pid int) []string {
	return strings.Split(string(readProc(procDir(pid)+"/environ", nil)), "\x00")
}

func procDir(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// readProc appends what it can read of a file to buf, in half the system calls of os.ReadFile.
func readProc(path string, buf []byte) []byte {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return buf
	}
	defer unix.Close(fd)
	for {
		if len(buf) == cap(buf) {
			buf = append(make([]byte, 0, 2*len(buf)+4096), buf...)
		}
		n, _ := unix.Read(fd, buf[len(buf):cap(buf)])
		if n <= 0 {
			return buf
		}
		buf = buf[:len(buf)+n]
	}
}

// widenPipe lets a writer go on while the controller masks what it has read. The
// size is modest, because all of a user's pipes share one allowance.
func widenPipe(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 256<<10) }

// privateMemory returns a process's share of the memory that no file backs, in bytes.
func privateMemory(p processInfo) (size int64) {
	rollup, err := os.ReadFile(procDir(p.pid) + "/smaps_rollup")
	if errors.Is(err, fs.ErrPermission) {
		return p.resident
	}
	for _, name := range []string{"Pss_Anon:", "Pss_Shmem:"} {
		size += numberAfter(rollup, name) << 10
	}
	return size
}

// numberAfter returns the number that follows a label in one of the kernel's tables, or 0.
func numberAfter(table []byte, label string) (n int64) {
	_, rest, _ := bytes.Cut(table, []byte("\n"+label))
	_, _ = fmt.Sscan(string(rest), &n)
	return n
}

// OwnBinary returns a path by which the keeper can run this process's binary, even once its file has been replaced.
func OwnBinary() (string, error) { return procDir(os.Getpid()) + "/exe", nil }
