package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest"
	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/senders/confirmo"
	"github.com/bridge/bridge/senders/sixmm"
)

// shop is the whole program, on a real bridge.
type shop struct {
	*bridgetest.Bridge
	t    *testing.T
	db   *sql.DB
	api  *walletStandIn
	stop func()
}

func newShop(t *testing.T) *shop {
	t.Parallel()
	db, err := openDatabase(filepath.Join(t.TempDir(), "merchant.db"))
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	s := &shop{Bridge: bridgetest.New(t), t: t, db: db, api: newWalletStandIn(t)}
	s.start(time.Hour)
	t.Cleanup(func() { s.stop() })
	return s
}

func (s *shop) start(patience time.Duration) {
	ctx, cancel := context.WithCancel(s.t.Context())
	result := make(chan error, 1)
	funding := funding{db: s.db, api: s.api.client, interval: 5 * time.Millisecond, patience: patience}
	go func() { result <- run(ctx, s.ConfigFile(), s.db, funding, zerolog.Nop()) }()
	s.stop = func() {
		cancel()
		require.NoError(s.t, <-result)
	}
}

// finished waits until the consumer has done all that is stored.
func (s *shop) finished(name string) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		consumer, err := consumers.Open(s.t.Context(), s.Store(), name)
		require.NoError(t, err)
		status, err := consumer.Status(s.t.Context())
		require.NoError(t, err)
		require.True(t, status.Running)
		require.Zero(t, status.Lag+status.Dead)
	}, time.Minute, 10*time.Millisecond)
}

// rows returns the given columns of a table, joined by spaces and sorted.
func (s *shop) rows(columns, table string) []string {
	var joined sql.NullString
	assert.NoError(s.t, s.db.QueryRow(`SELECT group_concat(line, '|' ORDER BY line) FROM (SELECT concat_ws(' ', `+columns+`) AS line FROM `+table+`)`).Scan(&joined))
	return strings.FieldsFunc(joined.String, func(r rune) bool { return r == '|' })
}

// order saves an order of 10 USDT for the user u1.
func (s *shop) order(no string, direction sixmm.Direction, environment string) {
	_, err := s.db.Exec(`INSERT INTO orders (order_no, direction, environment, user_id, currency, units) VALUES (?, ?, ?, 'u1', 'USDT', 1000000000)`,
		no, direction, environment)
	require.NoError(s.t, err)
}

// transfer sends, twice, a webhook that agrees with an order unless change spoils it.
func (s *shop) transfer(id int, no string, status sixmm.Status, change func(*sixmm.Transfer)) {
	t := sixmm.Transfer{
		Event: sixmm.TransferCompleted, Party: sixmm.Party{AgentID: "16", AgentUserID: "u1"},
		OrderType: "transfer", OrderID: json.Number(fmt.Sprint(1152921506151679000 + int64(id))), OrderNo: no,
		TargetStatus: status, Direction: sixmm.Out, Currency: "USDT", Amount: "10.00",
	}
	if change != nil {
		change(&t)
	}
	body, err := json.Marshal(t)
	require.NoError(s.t, err)
	require.Equal(s.t, "200 RECEIVED", s.Send(bridgetest.Funds, body).String())
	require.Equal(s.t, "200 DUPLICATE", s.Send(bridgetest.Funds, body).String())
}

func TestSubscriptions(t *testing.T) {
	s := newShop(t)
	payment := func(id string) json.RawMessage { return fmt.Appendf(nil, `{"id": %q, "amount": 9.90}`, id) }
	for _, e := range []standin.SubscriptionEvent{
		{Sequence: 9, Type: confirmo.PaymentSucceeded, Data: payment("second")},
		{Sequence: 5, Type: confirmo.SubscriptionResumed},
		{Sequence: 4, Type: confirmo.SubscriptionPastDue},
		{Sequence: 3, Type: confirmo.PaymentFailed, Data: payment("declined")},
		{Sequence: 2, Type: confirmo.PaymentSucceeded, Data: payment("late")},
		{Sequence: 2, Type: confirmo.PaymentSucceeded, Data: payment("late")}, // Confirmo's replay
		{Sequence: 0, Type: confirmo.SubscriptionCreated, ResourceID: "sub_2"},
	} {
		require.Equal(t, "200 RECEIVED", s.Send(bridgetest.Subscriptions, e.Body()).String())
	}
	s.finished("subscriptions")
	s.finished("payments")
	require.Equal(t, []string{"sub_1 active 5", "sub_2 created 0"}, s.rows("id, status, sequence", "subscriptions"))
	require.Equal(t, []string{"declined 0 9.90", "late 1 9.90", "second 1 9.90"}, s.rows("payment_id, succeeded, amount", "payments"))
}

func TestOnlySuccessCreditsAndAReversalUndoesOnce(t *testing.T) {
	s := newShop(t)
	for id, statuses := range [][]sixmm.Status{
		{sixmm.Success}, {sixmm.Failed}, {sixmm.Success, sixmm.Reversed}, {sixmm.Reversed, sixmm.Success},
	} {
		no := fmt.Sprint("o", id)
		s.order(no, sixmm.Out, sixmm.Production)
		for _, status := range statuses {
			s.transfer(id, no, status, nil)
		}
	}
	s.order("reversal", sixmm.Out, sixmm.Production)
	s.transfer(9, "reversal", sixmm.Success, func(t *sixmm.Transfer) { t.Event = sixmm.ReverseCompleted })
	s.finished("funds")

	require.Equal(t, []string{"o0 SUCCESS", "o1 FAILED", "o2 REVERSED", "o3 REVERSED", "reversal PENDING"}, s.rows("order_no, status", "orders"))
	require.Equal(t, []string{"o0 credit", "o2 credit", "o2 undo"}, s.rows("order_no, entry", "ledger"))
	require.Equal(t, []string{"u1 contract -1000000000", "u1 wallet 1000000000"}, s.rows("user_id, account, units", "balances"))
	require.Empty(t, s.rows("reason", "reviews"))
}

func TestWhatDoesNotAddUpOpensAReview(t *testing.T) {
	s := newShop(t)
	for id, change := range []func(*sixmm.Transfer){
		func(t *sixmm.Transfer) { t.AgentUserID = "u2" },
		func(t *sixmm.Transfer) { t.Amount = "10.00000001" },
		func(t *sixmm.Transfer) { t.Currency = "BTC" },
		func(t *sixmm.Transfer) { t.Direction = sixmm.In },
		func(t *sixmm.Transfer) { t.Event, t.TargetStatus = sixmm.TransferDead, sixmm.Dead },
		func(t *sixmm.Transfer) { t.Event, t.TargetStatus = sixmm.ReverseCompleted, sixmm.Failed },
	} {
		no := fmt.Sprint("o", id)
		s.order(no, sixmm.Out, sixmm.Production)
		s.transfer(id, no, sixmm.Success, change)
	}
	s.order("simulated", sixmm.Out, sixmm.Simulated)
	s.transfer(10, "simulated", sixmm.Success, nil)
	s.transfer(11, "unknown", sixmm.Success, nil)
	s.order("failed", sixmm.Out, sixmm.Production)
	s.transfer(12, "failed", sixmm.Failed, nil)
	s.transfer(12, "failed", sixmm.Success, nil)
	s.finished("funds")
	s.transfer(13, "failed", sixmm.Failed, nil)
	s.finished("funds")

	require.Empty(t, s.rows("order_no", "ledger"))
	require.Equal(t, []string{
		"failed SUCCESS reported for an order that is FAILED",
		"failed order differs from the local order",
		"o0 user differs from the local order",
		"o1 amount differs from the local order",
		"o2 currency differs from the local order",
		"o3 direction differs from the local order",
		"o4 6MM could not find out how the transfer ended",
		"o5 the reversal did not succeed",
		"simulated environment differs from the local order",
		"unknown no such local order",
	}, s.rows("order_no, reason", "reviews"))
}

func TestEveryWarningIsKept(t *testing.T) {
	s := newShop(t)
	for _, w := range []standin.WarningEvent{
		{NotificationID: 4, EventType: "REMINDER"},
		{NotificationID: 3, EventType: "REMINDER"},
		{NotificationID: 2, EventType: "UPGRADE"},
		{NotificationID: 1, EventType: "FIRST", Event: "LIQUIDATION_WARNING"},
	} {
		s.Send(bridgetest.Funds, w.Body())
	}
	s.finished("risk")
	require.Equal(t, []string{"1 FIRST", "2 UPGRADE", "3 REMINDER", "4 REMINDER"}, s.rows("notification_id, type", "warnings"))
}

func TestConfigLoads(t *testing.T) {
	for _, name := range []string{"CONFIRMO_PATH_TOKEN", "SIXMM_SECRET", "SIXMM_AGENT_ID"} {
		t.Setenv(name, "16")
	}
	config, err := conf.Load("bridge.yaml")
	require.NoError(t, err)
	require.Equal(t, []string{bridgetest.Subscriptions, bridgetest.Funds}, config.SourceNames())
}
