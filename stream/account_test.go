package stream_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

// limitedNATS starts a server with the given settings in its jetstream block, and
// in that of its one account.
func limitedNATS(t *testing.T, serverLimits, accountLimits string) *streamtest.External {
	t.Helper()
	return streamtest.NewExternal(t, fmt.Sprintf(`jetstream {store_dir: $DIR, %s}
accounts {SHOP {jetstream {%s}, users: [{user: shop, password: shop}]}}
no_auth_user: shop`, serverLimits, accountLimits))
}

// tieredNATS starts a server whose account has storage only for streams of one
// replica, and requires max_bytes. Only an operator's JWT can say that.
func tieredNATS(t *testing.T, storage int64) stream.Server {
	t.Helper()
	newKey := func(prefix nkeys.PrefixByte) (nkeys.KeyPair, string) {
		pair, err := nkeys.CreatePair(prefix)
		require.NoError(t, err)
		public, err := pair.PublicKey()
		require.NoError(t, err)
		return pair, public
	}
	sign := func(claims jwt.Claims, key nkeys.KeyPair) string {
		token, err := claims.Encode(key)
		require.NoError(t, err)
		return token
	}
	operator, operatorID := newKey(nkeys.PrefixByteOperator)
	_, systemID := newKey(nkeys.PrefixByteAccount)
	account, accountID := newKey(nkeys.PrefixByteAccount)
	user, userID := newKey(nkeys.PrefixByteUser)
	shop := jwt.NewAccountClaims(accountID)
	shop.Limits.JetStreamTieredLimits["R1"] = jwt.JetStreamLimits{DiskStorage: storage, Streams: -1, Consumer: -1, MaxBytesRequired: true}
	address := streamtest.NewExternal(t, fmt.Sprintf("jetstream {store_dir: $DIR}\noperator: %s\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {%[2]s: %s, %s: %s}",
		sign(jwt.NewOperatorClaims(operatorID), operator), systemID, sign(jwt.NewAccountClaims(systemID), operator), accountID, sign(shop, operator))).Address()
	login := sign(jwt.NewUserClaims(userID), account)
	address.Options = []nats.Option{nats.UserJWT(func() (string, error) { return login, nil }, user.Sign)}
	return address
}

func mustProvision(t *testing.T, js jetstream.JetStream, settings stream.Settings) *stream.Store {
	t.Helper()
	store, err := stream.Provision(t.Context(), js, settings)
	require.NoError(t, err)
	return store
}

func infoOf(t *testing.T, js jetstream.JetStream, name string) *jetstream.StreamInfo {
	t.Helper()
	s, err := js.Stream(t.Context(), name)
	require.NoError(t, err)
	return s.CachedInfo()
}

func appendSamples(t *testing.T, store *stream.Store, count int) {
	t.Helper()
	for i := range count {
		_, err := store.Append(t.Context(), sample(fmt.Sprint(i)))
		require.NoError(t, err)
	}
}

func TestEveryStreamGetsASizeWhereTheAccountRequiresOne(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		server, account string
		tier            int64
		asked, events   int64
	}{
		"a total":               {account: "max_file: 1GB, max_mem: 0", events: 512 << 20},
		"a small total":         {account: "max_file: 64MB", events: 32 << 20},
		"a limit for each":      {account: "max_file: 1GB, disk_max_stream_bytes: 20MB", events: 20 << 20},
		"only the server's":     {server: "max_file_store: 300MB", events: 128 << 20},
		"a tier":                {tier: 1 << 30, events: 512 << 20},
		"stream.max_bytes":      {account: "max_file: 60MB", asked: 10 << 20, events: 10 << 20},
		"unlimited is too much": {account: "max_file: 1GB", asked: -1, events: 512 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var address stream.Server
			if c.tier > 0 {
				address = tieredNATS(t, c.tier)
			} else {
				address = limitedNATS(t, c.server, "max_bytes_required: true, "+c.account).Address()
			}
			js := streamtest.Connect(t, address)
			for range 2 { // a restart keeps the sizes
				appendSamples(t, mustProvision(t, js, stream.Settings{MaxBytes: c.asked}), 1)
				require.Equal(t, c.events, infoOf(t, js, stream.Name).Config.MaxBytes)
			}
			for _, plain := range []string{stream.IndexName, stream.KeptName, stream.JournalPrefix + "a", stream.JournalPrefix + "b"} {
				_, err := stream.EnsureStream(t.Context(), js, plain, 1)
				require.NoError(t, err)
			}
		})
	}
}

func TestAFullJournalRefusesAndSaysWhy(t *testing.T) {
	t.Parallel()
	js := streamtest.Connect(t, limitedNATS(t, "", "max_bytes_required: true, disk_max_stream_bytes: 1MB").Address())
	_, err := stream.EnsureStream(t.Context(), js, stream.JournalPrefix+"a", 1)
	require.NoError(t, err)
	_, err = js.Publish(t.Context(), "bridge.consumer.a.log", make([]byte, 600<<10))
	require.NoError(t, err)
	_, err = js.Publish(t.Context(), "bridge.consumer.a.log", make([]byte, 600<<10))
	require.ErrorIs(t, err, stream.ErrRefused)
	require.ErrorContains(t, err, "bridge.consumer.a.log is full; raise its max_bytes")
	require.EqualValues(t, 1, infoOf(t, js, stream.JournalPrefix+"a").State.FirstSeq)
}

func TestReadersWorkWithinTheLimitsOnConsumers(t *testing.T) {
	t.Parallel()
	js := streamtest.Connect(t, limitedNATS(t, "limits {max_ack_pending: 100, max_request_batch: 7}", "max_ack_pending: 30, max_consumers: 1").Address())
	store := mustProvision(t, js, stream.Settings{})
	appendSamples(t, store, 40)
	require.Len(t, collect(t, store.Events(t.Context(), stream.Filter{})), 40)

	consumer, err := stream.CreateConsumer(t.Context(), js, stream.Name, jetstream.ConsumerConfig{Durable: "a", MaxAckPending: 4096})
	require.NoError(t, err)
	require.Equal(t, 30, consumer.CachedInfo().Config.MaxAckPending)
	_, err = stream.CreateConsumer(t.Context(), js, stream.Name, jetstream.ConsumerConfig{Durable: "b"})
	require.ErrorIs(t, err, stream.ErrRefused)
	require.ErrorContains(t, err, "max_consumers")
}

func TestOnlyTheDefaultDedupWindowGivesWayToTheServersLimit(t *testing.T) {
	t.Parallel()
	js := streamtest.Connect(t, limitedNATS(t, `limits {duplicate_window: "1h"}`, "max_file: 1GB").Address())
	for range 2 {
		mustProvision(t, js, stream.Settings{})
		require.Equal(t, time.Hour, infoOf(t, js, stream.Name).Config.Duplicates)
	}
	_, err := stream.Provision(t.Context(), js, stream.Settings{DedupWindow: 2 * time.Hour})
	require.ErrorIs(t, err, stream.ErrRefused)
	require.ErrorContains(t, err, "duplicate_window limit is 1h")
}

func TestCreatingAStreamThatNATSFailedToLoadKeepsItAndMendsItsSettings(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		account string
		asked   int64
		problem string
	}{
		"defaults":            {account: "max_file: 1GB"},
		"max_bytes_required":  {account: "max_file: 1GB, max_bytes_required: true"},
		"a smaller max_bytes": {account: "max_file: 1GB", asked: 1 << 10, problem: "more than stream.max_bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			external := limitedNATS(t, "", c.account)
			appendSamples(t, mustProvision(t, streamtest.Connect(t, external.Address()), stream.Settings{}), 50)
			external.Stop()
			sums, err := filepath.Glob(filepath.Join(external.Dir, "jetstream", "SHOP", "streams", "*", "meta.sum"))
			require.NoError(t, err)
			require.Len(t, sums, 3)
			for _, sum := range sums {
				require.NoError(t, os.WriteFile(sum, []byte(strings.Repeat("0", 16)), 0o600))
			}
			external.Start()
			js := streamtest.Connect(t, external.Address())
			_, err = stream.Open(t.Context(), js)
			require.ErrorIs(t, err, stream.ErrNoStream)

			if _, err = stream.Provision(t.Context(), js, stream.Settings{MaxBytes: c.asked}); c.problem != "" {
				require.ErrorContains(t, err, c.problem)
				mustProvision(t, js, stream.Settings{})
			} else {
				require.NoError(t, err)
			}
			external.Stop()
			external.Start()
			js = streamtest.Connect(t, external.Address())
			store, err := stream.Open(t.Context(), js)
			require.NoError(t, err)
			require.Len(t, collect(t, store.Events(t.Context(), stream.Filter{})), 50)
			infoOf(t, js, stream.LedgerName)
		})
	}
}

func TestLimitsThatDeleteStateAreRemovedOrRefused(t *testing.T) {
	t.Parallel()
	js := streamtest.Connect(t, limitedNATS(t, "", "max_file: 1GB").Address())
	limited := func(plain string) {
		config, _ := stream.Names{}.Definition(plain)
		config.MaxBytes = 1 << 20
		config.MaxAge, config.MaxMsgs, config.MaxMsgsPerSubject, config.Discard = time.Hour, 2, 1, jetstream.DiscardOld
		_, err := js.CreateStream(t.Context(), config)
		require.NoError(t, err)
	}
	limited(stream.LedgerName)
	limited(stream.JournalPrefix + "a")
	mustProvision(t, js, stream.Settings{})
	require.NoError(t, stream.ProtectState(t.Context(), js))
	for _, plain := range []string{stream.LedgerName, stream.JournalPrefix + "a"} {
		config := infoOf(t, js, plain).Config
		require.Zero(t, config.MaxAge)
		require.EqualValues(t, -1, config.MaxMsgs)
		require.Equal(t, jetstream.DiscardNew, config.Discard)
		require.NotEqualValues(t, 1, config.MaxMsgsPerSubject)
	}

	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: stream.JournalPrefix + "b", Retention: jetstream.InterestPolicy})
	require.NoError(t, err)
	_, err = stream.EnsureStream(t.Context(), js, stream.JournalPrefix+"b", 1)
	require.ErrorIs(t, err, stream.ErrRefused)
}

func TestANamespaceIsValidatedWhereAProgramGivesIt(t *testing.T) {
	t.Parallel()
	address := limitedNATS(t, "", "max_file: 1GB").Address()
	address.Namespace = "Live-1"
	require.Equal(t, "live-1_WEBHOOKS", stream.NamesOf(streamtest.Connect(t, address)).Stream(stream.Name))
	for _, address.Namespace = range []string{"Bridge", "webhooks", "quarantine", "a.b", "a b", "*", "\u212a", strings.Repeat("a", 33)} {
		_, err := address.Connect()
		require.ErrorContains(t, err, "such as staging", address.Namespace)
	}
}
