package schema

import "errors"

// ErrNewer refuses stored data in a format that only a later release can read.
var ErrNewer = errors.New("written by a newer version of Harness; upgrade, or move it away to start afresh")
