package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/tests/rig"
)

func TestEventsWithAndWithoutAServer(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	require.Empty(t, s.events())
	require.Contains(t, s.fail("events", "--follow"), "needs a running")

	server := s.serve()
	follow, err := rig.Start(s.command("events", "--follow", "--json"))
	require.NoError(t, err)
	defer follow.Kill()
	warning := standin.WarningEvent{NotificationID: 9}.Body()
	for _, body := range [][]byte{order(1152921506151679042), order(1152921506151679043), warning} {
		require.Equal(t, "200 RECEIVED", s.sendFunds(body))
	}
	line, err := follow.WaitLine(t.Context(), "liquidation.warning:9")
	require.NoError(t, err)
	require.Contains(t, line, `"sequence":null`)
	require.NoError(t, follow.Stop())

	served := s.events()
	require.NoError(t, server.Stop())
	require.Equal(t, served, s.events())
	require.Equal(t, "transfer:1152921506151679042:SUCCESS", served[0].ID)
	require.Equal(t, "1152921506151679043", served[1].ResourceID)
	require.Equal(t, string(warning), *served[2].Text)
	require.Equal(t, served[:2], s.events("--type", "transfer.*", "--source", "funds", "--since", "1h"))
	require.Equal(t, served[1:2], s.events("--resource", "1152921506151679043"))
	require.Equal(t, served[2:], s.events("--id", "liquidation.warning:9"))
	require.Empty(t, s.events("--since", "2999-01-01"))
	require.Contains(t, s.fail("events", "--since", "01/02/2026"), "is not a time")
}

func TestTablesShowSendersTextAsText(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	s.serve()
	require.Equal(t, "200 RECEIVED", s.sendFunds(standin.FundsEvent{OrderID: 1, OrderType: "a\x1b[2J\r\nb"}.Body()))
	table := s.run("events")
	require.Equal(t, 2, strings.Count(table, "\n"))
	require.Contains(t, table, `a\x1b[2J\r\nb`)
}

func TestUnreadOutputDoesNotHoldTheStore(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	server := s.serve()
	require.Equal(t, "200 RECEIVED", s.sendFunds(standin.FundsEvent{OrderID: 1, FailReason: strings.Repeat("x", 1<<20)}.Body()))
	require.NoError(t, server.Stop())

	pager := s.command("events", "--json")
	pipe, err := pager.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, pager.Start())
	_, err = pipe.Read(make([]byte, 1))
	require.NoError(t, err)
	s.serve()
	require.NoError(t, pipe.Close())
	_ = pager.Wait()
}

func TestQuarantineReleaseAndDrop(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	server := s.serve()
	simulated := standin.FundsEvent{OrderID: 1, Environment: "SIMULATED"}.Body()
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(1)))
	require.Equal(t, "403 WRONG_SCOPE", s.sendFunds(simulated))
	require.Equal(t, "409 CONFLICT", s.sendFunds(standin.FundsEvent{OrderID: 1, Amount: "99"}.Body()))
	require.Equal(t, "400 MALFORMED", s.sendFunds([]byte("\xff")))

	held := list[ops.QuarantineRecord](s, "quarantine", "list")
	require.Len(t, held, 3)
	require.Equal(t, event.WrongScope, held[0].Reason)
	require.Equal(t, string(simulated), *held[0].Text)
	require.Equal(t, []byte("\xff"), held[2].Base64)
	require.Equal(t, 3, strings.Count(s.fail("quarantine", "release", "--all"), "stays in quarantine"))
	require.Contains(t, s.fail("quarantine", "drop"), "--all")
	require.NoError(t, server.Stop())

	// A source whose own key does not verify the request cannot take it.
	sim := "  sim: {sender: 6mm, path: /webhooks/funds, merchant: 16, environment: SIMULATED, secrets: "
	s.configure(embeddedNATS + fundsSource + sim + "[another]}")
	s.fail("quarantine", "release", "1")
	s.configure(embeddedNATS + fundsSource + sim + "[" + sixMM.Secret + "]}")
	require.Contains(t, s.run("quarantine", "release", "1"), "into sim")
	require.Equal(t, string(simulated), *s.events("--source", "sim")[0].Text)

	require.Contains(t, s.fail("quarantine", "release", "2"), "conflicts with event 1")
	s.run("quarantine", "drop", "--all", "--reason", "malformed")
	require.Equal(t, held[1:2], list[ops.QuarantineRecord](s, "quarantine", "list"))
	require.Contains(t, s.fail("quarantine", "drop", "3"), "not found")
}

func TestInitCheckServeSend(t *testing.T) {
	t.Parallel()
	confirmo, err := standin.NewConfirmo()
	require.NoError(t, err)
	defer confirmo.Close()
	s := newSite(t, "")
	require.Contains(t, s.fail("init", "confirmo"), "already exists")
	require.NoError(t, os.Remove(filepath.Join(s.dir, "bridge.yaml")))
	require.Contains(t, s.fail("serve"), "bridge init")
	require.Contains(t, s.fail("init", "nobody"), "6mm")

	s.run("init", "confirmo", "6MM", "standard-webhooks")
	s.run("check")
	written, err := os.ReadFile(filepath.Join(s.dir, "bridge.yaml"))
	require.NoError(t, err)
	require.Regexp(t, `path: /webhooks/confirmo/\w{26}`, string(written))
	s.configure(strings.NewReplacer(
		"listen: :8080\n", embeddedNATS,
		"sender: confirmo\n", "sender: confirmo\n    jwks_url: "+confirmo.JWKSURL()+"\n",
	).Replace(string(written)))

	require.Contains(t, s.fail("send", "6mm"), "bridge serve")
	s.serve()
	for _, source := range []string{"confirmo", "6mm", "standard-webhooks"} {
		require.Contains(t, s.run("send", source), "RECEIVED")
	}
	s.write("body.json", "{")
	require.Contains(t, s.fail("send", "6mm", "body.json"), "400")
	require.Len(t, s.events(), 3)
	require.Contains(t, s.run("version"), "nats-server")
}
