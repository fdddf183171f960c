package tests

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/tests/rig"
)

func TestKillUnderLoadLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	var next, count atomic.Uint64
	var acknowledged sync.Map
	for round := range uint64(3) {
		server := s.serve()
		var senders sync.WaitGroup
		for range 64 {
			senders.Go(func() {
				for !server.Exited() {
					if id := next.Add(1); s.sendFunds(order(id)) == "200 RECEIVED" {
						acknowledged.Store(fmt.Sprintf("transfer:%d:SUCCESS", id), id)
						count.Add(1)
					}
				}
			})
		}
		eventually(t, func() error { return differs(count.Load() > (round+1)*700, true) })
		server.Kill()
		senders.Wait()
	}

	stored := map[string]int{}
	for _, e := range s.events() {
		stored[e.ID]++
		require.Equal(t, 1, stored[e.ID], e.ID)
	}
	s.serve()
	for key, id := range acknowledged.Range {
		require.Contains(t, stored, key)
		if id.(uint64)%50 == 0 {
			require.Equal(t, "200 DUPLICATE", s.sendFunds(order(id.(uint64))))
		}
	}
}

func TestSIGTERMAnswersTheRequestUnderWay(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	server := s.serve()
	conn, err := net.Dial("tcp", s.listen)
	require.NoError(t, err)
	defer conn.Close()
	replies := bufio.NewReader(conn)
	status := func() int {
		response, err := http.ReadResponse(replies, nil)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}

	body := order(1)
	var head bytes.Buffer
	require.NoError(t, sixMM.Sign(body, time.Now()).Write(&head))
	fmt.Fprintf(conn, "POST /webhooks/funds HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: %d\r\n%s\r\n", len(body), &head)
	require.Equal(t, http.StatusContinue, status())
	server.Signal(syscall.SIGTERM)
	eventually(t, func() error { return differs(s.adminStatus("/readyz"), http.StatusServiceUnavailable) })
	_, err = conn.Write(body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, status())
	require.NoError(t, server.Wait())
	require.Len(t, s.events(), 1)
}

func TestFiftyAtOnceAcrossTwoBridges(t *testing.T) {
	t.Parallel()
	config := externalNATS(startNATS(t, rig.NATSOptions{}).URL()) + fundsSource
	sites := []*site{newSite(t, config), newSite(t, config)}
	sites[0].serve()
	sites[1].serve()
	for id, targets := range [][]*site{sites[:1], sites} {
		answers := make([]string, 50)
		var group sync.WaitGroup
		for i := range answers {
			group.Go(func() { answers[i] = targets[i%len(targets)].sendFunds(order(uint64(id))) })
		}
		group.Wait()
		all := strings.Join(answers, "\n")
		require.Equal(t, 1, strings.Count(all, "200 RECEIVED"), all)
		require.Equal(t, 49, strings.Count(all, "200 DUPLICATE"), all)
	}
	require.Equal(t, "409 CONFLICT", sites[1].sendFunds(standin.FundsEvent{OrderID: 0, Amount: "99"}.Body()))
	require.Len(t, sites[0].events(), 2)
}

func TestStoreOutageAsksForARetry(t *testing.T) {
	t.Parallel()
	server := startNATS(t, rig.NATSOptions{})
	s := newSite(t, externalNATS(server.URL())+fundsSource)
	s.serve()
	require.Equal(t, http.StatusOK, s.adminStatus("/readyz"))

	server.Kill()
	require.Equal(t, "503 FAILED", s.sendFunds(order(1)))
	require.Equal(t, http.StatusServiceUnavailable, s.adminStatus("/readyz"))
	require.Equal(t, http.StatusOK, s.adminStatus("/healthz"))

	require.NoError(t, server.Nodes[0].Start(t.Context()))
	eventually(t, func() error { return differs(s.adminStatus("/readyz"), http.StatusOK) })
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(1)))
}

func TestFullStoreAsksForARetry(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource+"stream: {max_bytes: 4KiB}")
	server := s.serve()
	id := uint64(1)
	for ; s.sendFunds(order(id)) == "200 RECEIVED"; id++ {
		require.Less(t, id, uint64(100))
	}
	require.Equal(t, "503 FAILED", s.sendFunds(order(id)))
	require.Equal(t, "200 DUPLICATE", s.sendFunds(order(1)))
	require.Equal(t, http.StatusServiceUnavailable, s.adminStatus("/readyz"))

	require.NoError(t, server.Stop())
	s.configure(embeddedNATS + fundsSource + "stream: {max_bytes: unlimited}")
	s.serve()
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(id)))
	require.Len(t, s.events(), int(id))
}

func TestExternalServerLimitsAndCredentials(t *testing.T) {
	t.Parallel()
	url := startNATS(t, rig.NATSOptions{Config: "authorization {user: ops, password: hunter2}"}).URL()
	nats := func(password string) string {
		return fmt.Sprintf("nats: {url: %q, server_syncs: true, user: ops, password: %s}\n", url, password)
	}
	s := newSite(t, nats("wrong-password")+fundsSource)
	output := s.fail("serve")
	require.Contains(t, output, "Authorization Violation")
	require.NotContains(t, output, "wrong-password")

	s.configure(nats("hunter2") + strings.Replace(fundsSource, "merchant:", "max_body: 2MiB, merchant:", 1))
	require.Contains(t, s.fail("serve"), "max_payload")

	s.configure(nats("hunter2") + fundsSource)
	s.serve()
	sized := func(size int) []byte {
		return standin.FundsEvent{OrderID: 1, FailReason: strings.Repeat("x", size)}.Body()
	}
	require.Equal(t, "413 TOO_LARGE", s.sendFunds(sized(1<<20)))
	require.Equal(t, "200 RECEIVED", s.sendFunds(sized(900<<10)))
}

func TestSecondServeOnOneStoreIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	s.serve()
	require.Contains(t, s.fail("serve"), "another bridge process is using it")
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(1)))
	require.Len(t, s.events(), 1)
}

func TestStalledUploadsNeitherExhaustMemoryNorBlock(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	server := s.serve()
	part := make([]byte, 2<<20)
	var uploads sync.WaitGroup
	for i := range 300 {
		conn, err := net.Dial("tcp", s.listen)
		require.NoError(t, err)
		defer conn.Close()
		framing := []string{"Content-Length: 8388608\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\n800000\r\n"}[i%2]
		fmt.Fprint(conn, "POST /webhooks/funds HTTP/1.1\r\nHost: x\r\n"+framing)
		uploads.Go(func() { _, _ = conn.Write(part) })
	}
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(1)))
	uploads.Wait()
	require.Less(t, server.PeakMemory(), int64(256<<20))
	large := standin.FundsEvent{OrderID: 2, FailReason: strings.Repeat("x", 7<<20)}.Body()
	// It may be asked to retry while the others are still being turned away.
	eventually(t, func() error { return differs(s.sendFunds(large), "200 RECEIVED") })
}

func TestLogSaysWhyAndKeepsSecrets(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+"log: {level: debug}\n"+strings.Replace(fundsSource, "merchant:", "path: /hidden-path, merchant:", 1))
	server := s.serve()
	body := standin.FundsEvent{OrderID: 1, FailReason: "private-text"}.Body()
	for _, signer := range []standin.SixMM{sixMM, {Secret: "wrong"}} {
		for _, path := range []string{"/hidden-path/x", "/hidden-path"} {
			_, err := standin.Send(t.Context(), s.url(path), signer, body)
			require.NoError(t, err)
		}
	}
	line, err := server.WaitLine(t.Context(), "INVALID_SIGNATURE")
	require.NoError(t, err)
	require.Regexp(t, `"source":"funds".*"reason":".*signature`, line)
	require.NoError(t, server.Stop())
	for _, secret := range []string{sixMM.Secret, "hidden-path", "private-text"} {
		require.NotContains(t, server.Output(), secret)
	}
}
