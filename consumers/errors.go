package consumers

import (
	"errors"
	"time"
)

// Permanent marks err as a failure that no retry can mend: the event becomes a
// dead letter at once and its resource moves on. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &PermanentError{Err: err}
}

// PermanentError is the error that [Permanent] returns.
type PermanentError struct{ Err error }

func (e *PermanentError) Error() string { return e.Err.Error() }
func (e *PermanentError) Unwrap() error { return e.Err }

// Snooze asks for the event again after d. It costs no attempt and takes no
// worker; the event's resource waits.
func Snooze(d time.Duration) error { return &SnoozeError{Delay: d} }

// SnoozeError is the error that [Snooze] returns.
type SnoozeError struct{ Delay time.Duration }

func (e *SnoozeError) Error() string { return "snoozed for " + e.Delay.String() }

// RetryAfter marks err as a failure that costs an attempt like any other, but
// is not retried sooner than d. RetryAfter(nil, d) is nil.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &RetryAfterError{Err: err, Delay: d}
}

// RetryAfterError is the error that [RetryAfter] returns.
type RetryAfterError struct {
	Err   error
	Delay time.Duration
}

func (e *RetryAfterError) Error() string { return e.Err.Error() }
func (e *RetryAfterError) Unwrap() error { return e.Err }

// ErrNotFound is returned, wrapped, for a consumer or dead letter that does not exist.
var ErrNotFound = errors.New("not found")

// ErrRunning is returned, wrapped, by [Consumer.Remove].
var ErrRunning = errors.New("is running")
