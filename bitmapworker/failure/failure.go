// Package failure tells the errors that another attempt would repeat from those that it might not.
//
// A task that fails with a permanent error is not retried, and the HTTP API reports one as the caller's mistake.
package failure

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

// NewPermanentError formats an error for which [IsPermanent] is true.
func NewPermanentError(format string, args ...any) error {
	return permanentError{fmt.Errorf(format, args...)}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }
func (permanentError) Permanent() bool { return true }

// IsPermanent reports whether another attempt would repeat err. An error decides that with a method Permanent. Without one, it is
// true of Postgres's classes 22 (data exception), 23 (constraint violation) and 42 (syntax error or access rule violation).
func IsPermanent(err error) bool {
	var classified interface{ Permanent() bool }
	if errors.As(err, &classified) {
		return classified.Permanent()
	}
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains([]string{"22", "23", "42"}, pgErr.Code[:2])
}
