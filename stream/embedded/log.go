package embedded

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/internal/filestore"
	"github.com/bridge/bridge/stream"
)

// logger passes the server's log to zerolog. It keeps the first fatal message,
// which is the only way in which the server reports that it failed to start.
type logger struct {
	log   zerolog.Logger
	fatal atomic.Pointer[error]

	files storeFiles
	// sampled are the streams of which only some blocks were checked at the start.
	sampled []filestore.Stream
	// skipped is the first reason that the server gave for leaving something out.
	skipped atomic.Pointer[string]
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
	text := fmt.Sprintf(format, args...)
	switch {
	case strings.HasPrefix(text, "Maximum payloads over"):
		return // Senders' bodies set the payload limit, so the advice against it is no news.
	case strings.HasPrefix(text, "  ") && !strings.HasPrefix(text, "    "): // about loading a stream
		l.skipped.CompareAndSwap(nil, new(strings.TrimSpace(text)))
	case strings.HasPrefix(text, "Filestore ["):
		l.forestallCut(text)
	}
	l.write(zerolog.WarnLevel, format, args)
}

// The warnings that the server gives just before it cuts blocks at their damage.
var (
	blockCorrupt  = regexp.MustCompile(`^Filestore \[(.+?)\] indexCacheBuf corrupt .*[/\\](\d+\.blk):`)
	indexRejected = regexp.MustCompile(`^Filestore \[(.+?)\] Recovering stream state from index errored`)
)

// forestallCut copies damaged blocks aside while the server waits for its log.
func (l *logger) forestallCut(warning string) {
	if match := blockCorrupt.FindStringSubmatch(warning); match != nil {
		number, _ := filestore.Number(match[2], filestore.BlockSuffix)
		l.files.rescue(l.files.stream(match[1]), func(block filestore.File) bool { return block.Number == number })
	}
	if match := indexRejected.FindStringSubmatch(warning); match != nil && slices.Contains(l.sampled, l.files.stream(match[1])) {
		l.files.rescue(l.files.stream(match[1]), everyBlock)
	}
}

func (l *logger) Noticef(format string, args ...any) { l.write(zerolog.DebugLevel, format, args) }
func (*logger) Debugf(string, ...any)                {}
func (*logger) Tracef(string, ...any)                {}

func (l *logger) write(level zerolog.Level, format string, args []any) {
	l.log.WithLevel(level).Str("component", "nats").Msgf(format, args...)
}
