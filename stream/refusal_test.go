package stream

import (
	"errors"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

func FuzzParseDenial(f *testing.F) {
	f.Add("webhooks.funds.a.b")
	f.Add(`quarantine.a"b\.%00`)
	f.Fuzz(func(t *testing.T, subject string) {
		parseDenial(errors.New(subject))
		denied, ok := parseDenial(fmt.Errorf("Permissions Violation for Subscription to %q using queue %q", subject, "q"))
		require.True(t, ok)
		require.Equal(t, denial{subscribe: true, subject: subject}, denied)
	})
}

func TestOnlyAServerThatCannotSyncIsRefused(t *testing.T) {
	t.Parallel()
	severities := func(version string, level int) (all []Severity) {
		in := inspection{account: &jetstream.AccountInfo{API: jetstream.APIStats{Level: level}}}
		in.inspectServer(version, 1<<20)
		for _, finding := range in.findings {
			all = append(all, finding.Severity)
		}
		return all
	}
	require.Equal(t, []Severity{StopsBridge}, severities("2.9.10", 0))
	require.Equal(t, []Severity{Warning}, severities("2.10.27", 0))
	require.Empty(t, severities("2.9.10", 2), "an old leaf node in front of a newer JetStream")
	require.Empty(t, severities("2.15.3", 5))
	require.Empty(t, severities("3.0.0-beta", 6))
}
