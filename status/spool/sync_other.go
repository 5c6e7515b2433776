//go:build !linux

package spool

import "errors"

func syncFileSystem(string) error { return errors.ErrUnsupported }
