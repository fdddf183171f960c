package storage

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/wait"
	"github.com/bridge/bridge/stream"
)

// Admit makes sure that an external NATS is fit for a bridge, and joins the bridges
// on it. It changes nothing there, and returns the findings that allow a start.
func Admit(ctx context.Context, server stream.Server, config *conf.Config) (instance *Instance, findings []stream.Finding, err error) {
	for deadline := time.Now().Add(provisionWait); ; {
		if findings, err = Inspect(ctx, server, config); err == nil {
			findings, err = Triage(findings, stream.StopsBridge)
		}
		if err == nil {
			instance, err = Join(ctx, server, config.SourceSecrets())
		}
		if !interrupted(err) || time.Now().After(deadline) || !wait.For(ctx, settleTime) {
			return instance, findings, err
		}
	}
}

// interrupted reports whether a server went away or froze, so that another may answer.
func interrupted(err error) bool {
	return slices.ContainsFunc([]error{
		context.DeadlineExceeded, nats.ErrTimeout, nats.ErrDisconnected, nats.ErrConnectionClosed, nats.ErrReconnectBufExceeded,
	}, func(cause error) bool { return errors.Is(err, cause) })
}

// Inspect tests an external NATS against a config, and changes nothing.
func Inspect(ctx context.Context, server stream.Server, config *conf.Config) ([]stream.Finding, error) {
	return stream.Inspect(ctx, server, stream.Plan{Settings: config.Stream.Settings(), Sources: config.SourceNames(), Consumers: config.ConsumerNames()})
}

// Triage returns the findings below a severity, and the others as one error.
func Triage(findings []stream.Finding, failAt stream.Severity) (milder []stream.Finding, err error) {
	for _, finding := range findings {
		if finding.Severity < failAt {
			milder = append(milder, finding)
		} else {
			err = errors.Join(err, errors.New(finding.Text))
		}
	}
	return milder, err
}
