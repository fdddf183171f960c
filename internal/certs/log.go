package certs

import (
	"github.com/rs/zerolog"
	"go.uber.org/zap/zapcore"
)

// logCore passes certmagic's log to zerolog. Its account of each step is for debugging.
type logCore struct{ log zerolog.Logger }

func (logCore) Enabled(level zapcore.Level) bool { return level >= zapcore.InfoLevel }
func (logCore) Sync() error                      { return nil }

func (c logCore) With(fields []zapcore.Field) zapcore.Core {
	values := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(values)
	}
	return logCore{c.log.With().Fields(values.Fields).Logger()}
}

func (c logCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checked.AddCore(entry, c)
}

func (c logCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	level := zerolog.DebugLevel
	if entry.Level >= zapcore.WarnLevel {
		level = zerolog.WarnLevel
	}
	log := c.With(fields).(logCore).log
	log.WithLevel(level).Str("component", "acme").Msg(entry.Message)
	return nil
}
