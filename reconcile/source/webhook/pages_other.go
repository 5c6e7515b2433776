//go:build !linux

package webhook

func avoidHugePages([]byte) {}
