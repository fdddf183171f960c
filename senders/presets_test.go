package senders_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/senders"
)

func TestEveryPresetAcceptsItsSample(t *testing.T) {
	for _, name := range senders.Presets() {
		d, _ := senders.Preset(name)
		config := senders.Config{Name: name, Sender: d, Merchant: "16"}
		if d.Needs().Secret {
			config.Secrets = []string{d.GenerateSecret()}
		} else {
			private, public, err := d.GenerateKey()
			require.NoError(t, err)
			config.TestKey, config.PublicKeys = private, []string{public}
		}
		source, err := senders.NewSource(config)
		require.NoError(t, err)
		endpoint, err := senders.NewEndpoint(source)
		require.NoError(t, err)
		signed, err := source.Sign(source.Sample(), time.Now())
		require.NoError(t, err)
		verdict := endpoint.Check(t.Context(), signed.Request(time.Now()))
		require.Len(t, verdict.Events, 1, verdict.Detail)
	}
}
