package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// field returns what follows "key:" in a file of /proc.
func field(path, key string) string {
	for line := range strings.Lines(string(must(os.ReadFile(path)))) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func sum(pids []int, file, key string) (total float64) {
	for _, pid := range pids {
		total += must(strconv.ParseFloat(strings.TrimSuffix(field(fmt.Sprintf("/proc/%d/%s", pid, file), key), " kB"), 64))
	}
	return total
}

// ownMemory is the anonymous pages: heap, stacks, and whatever else the kernel cannot drop.
func ownMemory(pids []int) figure {
	return figure{sum(pids, "smaps_rollup", "Pss_Anon") / 1024, mebibytes}
}

// fileMemory is the resident pages of mapped files, which the kernel can drop and read again.
// A page that several processes map is divided among them.
func fileMemory(pids []int) figure {
	return figure{sum(pids, "smaps_rollup", "Pss_File") / 1024, mebibytes}
}

func threads(pids []int) figure { return figure{sum(pids, "status", "Threads"), threadCount} }

// peakGrowth is how far the resident memory rises during work.
func peakGrowth(pids []int, work func()) figure {
	for _, pid := range pids {
		check(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0))
	}
	before := sum(pids, "status", "VmHWM")
	work()
	return figure{(sum(pids, "status", "VmHWM") - before) / 1024, mebibytes}
}

// cpuTime is the scheduler's own count, in nanoseconds where /proc/PID/stat has ticks of 10 ms.
func cpuTime(pids []int) (total time.Duration) {
	for _, pid := range pids {
		for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
			if data, err := os.ReadFile(path); err == nil {
				total += time.Duration(must(strconv.ParseInt(strings.Fields(string(data))[0], 10, 64)))
			}
		}
	}
	return total
}

// idleCPU watches each set of processes over the same stretch of time.
func (l *lab) idleCPU(window time.Duration, sets ...[]int) []figure {
	before := make([]time.Duration, len(sets))
	for i, pids := range sets {
		before[i] = cpuTime(pids)
	}
	l.sleep(window)
	figures := make([]figure, len(sets))
	for i, pids := range sets {
		figures[i] = figure{100 * max(0, cpuTime(pids)-before[i]).Seconds() / window.Seconds(), percentCPU}
	}
	return figures
}

func machine() string {
	load, _ := os.ReadFile("/proc/loadavg") // it only adds to a caption
	minute, _, _ := strings.Cut(string(load), " ")
	return fmt.Sprintf("%s, %d cores, %s/%s, %s; load average %s at the end. Times and rates are medians.",
		field("/proc/cpuinfo", "model name"), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), minute)
}
