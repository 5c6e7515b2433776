package reconcile

import (
	"errors"
	"fmt"
)

// The kinds of error that an order can meet.
var (
	ErrNotFound = errors.New("not found")
	// ErrConflict is an order that makes no sense for the harness as it is.
	ErrConflict = errors.New("conflict")
	ErrInvalid  = errors.New("invalid")
	// ErrUnavailable is worth trying again.
	ErrUnavailable = errors.New("unavailable")
)

// ErrClosing answers a request that the controller will not get to.
var ErrClosing = Refuse(ErrUnavailable, "the daemon is restarting or stopping; try again")

// refusal is an error of one of those kinds, whose text does not name the kind.
type refusal struct {
	kind    error
	message string
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }

// Refuse returns an error of the given kind with the given text.
func Refuse(kind error, format string, args ...any) error {
	return &refusal{kind: kind, message: fmt.Sprintf(format, args...)}
}
