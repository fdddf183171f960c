package storage

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

func TestAStartOutlastsALostConnection(t *testing.T) {
	t.Parallel()
	external := streamtest.NewExternal(t, "jetstream {store_dir: $DIR}")
	path := filepath.Join(t.TempDir(), conf.DefaultFile)
	text := fmt.Appendf(nil, "nats: {url: %q, server_syncs: true}\nsources: {funds: {sender: 6mm, merchant: 16, secrets: [a]}}", external.ClientURL())
	require.NoError(t, os.WriteFile(path, text, 0o600))
	config, err := conf.Load(path)
	require.NoError(t, err)

	// A listener that does not answer keeps the bridge waiting, and cuts it off meanwhile.
	conn, cut := streamtest.Connect(t, external.Address()).Conn(), make(chan error, 1)
	_, err = conn.Subscribe(stream.InstancesSubject, func(msg *nats.Msg) {
		if msg.Reply == "" {
			return
		}
		_ = msg.Sub.Unsubscribe()
		clients, err := external.Connz(nil)
		if err == nil {
			err = external.DisconnectClientByID(clients.Conns[len(clients.Conns)-1].Cid)
		}
		cut <- err
	})
	require.NoError(t, err)
	require.NoError(t, conn.Flush())

	instance, findings, err := Admit(t.Context(), external.Address(), config)
	require.NoError(t, err)
	defer instance.Close()
	require.Empty(t, findings)
	require.NoError(t, <-cut)
}
