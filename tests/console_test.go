package tests

import (
	"net/http"
	"net/http/cookiejar"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bridge/bridge/internal/lookup"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

// openLink follows a link as a new browser would, and returns the status.
func openLink(t *testing.T, link string) int {
	t.Helper()
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	response, err := (&http.Client{Jar: jar}).Get(strings.TrimSpace(link))
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestConsoleLinkSignsIn(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	generated := s.run("console") // before the first start
	bridge := s.serve()
	require.Equal(t, http.StatusUnauthorized, s.adminStatus("/"))
	require.Equal(t, http.StatusOK, openLink(t, generated))
	_, token, _ := strings.Cut(strings.TrimSpace(generated), "token=")
	require.NoError(t, bridge.Stop())
	require.NotContains(t, bridge.Output(), token)

	withToken := func(token string) {
		s.write("bridge.yaml", "listen: "+s.listen+"\nadmin: {listen: '"+s.admin+"', token: '"+token+"'}\n"+embeddedNATS+fundsSource)
	}
	withToken("")
	require.Contains(t, s.fail("check"), "admin.token")
	withToken("a token & more")
	s.serve()
	require.Equal(t, http.StatusOK, openLink(t, s.run("console")))
	require.Equal(t, http.StatusUnauthorized, openLink(t, generated))
	require.Equal(t, "https://ops.example/signin?token=a+token+%26+more\n", s.run("console", "--url", "https://ops.example/"))
	require.Contains(t, s.fail("console", "--url", "https://ops.example/bridge"), "without a path")
}

func TestBridgeWithNowhereToKeepATokenReceivesWithoutAConsole(t *testing.T) {
	t.Parallel()
	s := newSite(t, externalNATS(startNATS(t, rig.NATSOptions{}).URL())+fundsSource)
	s.write("bridge-data", "a file in the way")
	bridge := s.serve()
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(1)))
	require.Equal(t, http.StatusNotFound, s.adminStatus("/"))
	require.Contains(t, bridge.Output(), "set admin.token")
}

func TestServeIndexesEventsForLookUp(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	s.serve()
	var senders errgroup.Group
	senders.SetLimit(128)
	for id := range uint64(2100) {
		senders.Go(func() error {
			return rig.Until(t.Context(), func() error { return differs(s.sendFunds(order(id + 1))[:3], "200") })
		})
	}
	require.NoError(t, senders.Wait())
	store, err := stream.DialDir(t.Context(), filepath.Join(s.dir, "bridge-data"))
	require.NoError(t, err)
	defer store.Close()
	eventually(t, func() error {
		index, err := store.JetStream().Stream(t.Context(), lookup.StreamName)
		if err != nil {
			return err
		}
		return differs(index.CachedInfo().State.Msgs, 1)
	})
	for _, flags := range [][]string{{"--id", "transfer:7:SUCCESS"}, {"--resource", "7"}} {
		found := s.events(flags...)
		require.Len(t, found, 1)
		require.Equal(t, string(order(7)), *found[0].Text)
	}
}
