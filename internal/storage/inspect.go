package storage

import (
	"context"
	"errors"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/stream"
)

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
