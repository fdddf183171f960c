package embedded

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/stream"
)

// logger passes the server's log to zerolog. It keeps the first fatal message,
// which is the only way in which the server reports that it failed to start.
type logger struct {
	log   zerolog.Logger
	fatal atomic.Pointer[error]
}

func (l *logger) failure() error {
	if err := l.fatal.Load(); err != nil {
		return *err
	}
	return nil
}

func (l *logger) Fatalf(format string, args ...any) {
	err := fmt.Errorf("%s", fmt.Sprintf(format, args...))
	l.fatal.CompareAndSwap(nil, &err)
}

func (l *logger) Errorf(format string, args ...any) {
	// Events need no atomic batches; see staging.go.
	if !strings.Contains(format, "Failed restoring partial batch") || !slices.Contains(args, any(stream.Name)) {
		l.write(zerolog.ErrorLevel, format, args)
	}
}

func (l *logger) Warnf(format string, args ...any) {
	switch text := strings.TrimSpace(format); {
	case strings.HasPrefix(text, "Maximum payloads over"):
		// Senders' bodies set the payload limit, so the advice against it is no news.
	// NATS would serve without such a stream, as if it had never held anything.
	case strings.HasPrefix(text, "Error decrypting our stream"):
		l.Fatalf("the store is encrypted, and its file %s is lost or belongs to another store", datadir.StoreKeyName)
	case strings.HasPrefix(text, "Error recreating stream"):
		l.Fatalf(text, args...)
	default:
		l.write(zerolog.WarnLevel, format, args)
	}
}

func (l *logger) Noticef(format string, args ...any) { l.write(zerolog.DebugLevel, format, args) }
func (*logger) Debugf(string, ...any)                {}
func (*logger) Tracef(string, ...any)                {}

func (l *logger) write(level zerolog.Level, format string, args []any) {
	l.log.WithLevel(level).Str("component", "nats").Msgf(format, args...)
}
