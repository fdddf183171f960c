package senders_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders"
)

func TestMarkedTestEventsStayOutOfALiveSource(t *testing.T) {
	t.Parallel()
	for name, mark := range map[string][2]string{
		"shopify": {`"currency"`, `"test":true,"currency"`},
		"btcpay":  {`"originalDeliveryId":"`, `"originalDeliveryId":"__test__`},
		"paddle":  {`"event_id":"evt_`, `"event_id":"ntfsimevt_`},
		"adyen":   {`"pspReference":"`, `"pspReference":"test_`},
	} {
		r := newRig(t, name)
		verdict := r.send(strings.Replace(string(r.Sample()), mark[0], mark[1], 1))
		require.Contains(t, quarantined(t, event.WrongScope, verdict).Detail, `environment "test"`, name)
	}
}

func TestAnEventWithoutAModeHasThatOfItsKey(t *testing.T) {
	t.Parallel()
	const body = `{"id":"event_1","type":"payment-link.paid","entityId":"pl_1"}`
	live := newRig(t, "mollie", withSecrets("live", "both"))
	test := newRig(t, "mollie", withSecrets("test", "both"), withScope("test", "", "test"))
	endpoint, err := senders.NewEndpoint(test.Source, live.Source)
	require.NoError(t, err)
	for secret, want := range map[string]string{"live": "main live", "test": "test test", "both": "main live"} {
		e := accepted(t, endpoint.Check(t.Context(), newRig(t, "mollie", withSecrets(secret)).sign(body)))
		require.Equal(t, want, e.Source+" "+e.Environment)
	}
}

func TestAnUnmarkedEventGoesToTheSourceThatNamesItsMerchant(t *testing.T) {
	t.Parallel()
	live, dev := newRig(t, "btcpay", withSecrets("s"), withScope("main", "", "prod")), newRig(t, "btcpay", withSecrets("s"), withScope("dev", "d", "test"))
	require.True(t, live.Live())
	endpoint, err := senders.NewEndpoint(live.Source, dev.Source)
	require.NoError(t, err)
	for store, want := range map[string]string{"d": "dev", "other": "main"} {
		require.Equal(t, want, accepted(t, endpoint.Check(t.Context(), live.sign(`{"deliveryId":"1","storeId":"`+store+`"}`))).Source)
	}
	quarantined(t, event.WrongScope, live.send(`{"originalDeliveryId":"__test__1"}`))
}
