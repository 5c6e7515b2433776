//go:build !linux

package disk

func lease(int) leaseState { return noLease }

func release(int) {}
