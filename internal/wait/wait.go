// Package wait sleeps without outlasting a context.
package wait

import (
	"context"
	"time"
)

// For sleeps for d, and reports false if ctx ends first.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
