package senders_test

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders"
)

// presetFacts is what each preset must make of its sample.
var presetFacts = map[string]struct {
	eventType, resourceType string
	timed, hasTestMode      bool
	onConflict              senders.ConflictPolicy
}{
	"6mm":               {"transfer.completed", "transfer", true, true, senders.Reject},
	"adyen":             {"AUTHORISATION", "payment", false, true, senders.Ignore},
	"adyen-platform":    {"balancePlatform.transfer.created", "transfer", false, true, senders.Ignore},
	"btcpay":            {"InvoiceSettled", "invoice", false, false, senders.Ignore},
	"checkout":          {"payment_captured", "object", false, false, ""},
	"clerk":             {"user.created", "user", true, false, ""},
	"coinbase-commerce": {"charge:confirmed", "charge", false, false, senders.Ignore},
	"confirmo":          {"subscription.activated", "subscription", true, false, ""},
	"github":            {"issues.opened", "repository", false, false, ""},
	"gitlab":            {"push", "project", true, false, ""},
	"lemonsqueezy":      {"order_created", "orders", false, true, ""},
	"linear":            {"Issue.create", "Issue", true, false, senders.Ignore},
	"meta":              {"whatsapp_business_account", "", false, false, ""},
	"mollie":            {"payment-link.paid", "entity", false, true, ""},
	"openai":            {"response.completed", "object", true, false, ""},
	"paddle":            {"transaction.completed", "entity", true, false, senders.Ignore},
	"razorpay":          {"payment.captured", "payment", false, false, ""},
	"resend":            {"email.delivered", "email", true, false, ""},
	"sendgrid":          {"delivered", "message", true, false, ""},
	"shopify":           {"orders/paid", "object", false, false, ""},
	"slack":             {"app_mention", "channel", true, false, ""},
	"square":            {"payment.updated", "payment", false, true, ""},
	"standard-webhooks": {"contact.created", "", true, false, ""},
	"stripe":            {"payment_intent.succeeded", "payment_intent", true, true, senders.Ignore},
	"svix":              {"contact.created", "", true, false, ""},
	"twilio":            {"message.delivered", "message", false, false, ""},
	"wise":              {"transfers#state-change", "transfer", false, false, senders.Ignore},
}

func forEachPreset(t *testing.T, test func(t *testing.T, name string, r rig)) {
	t.Parallel()
	require.Len(t, senders.Presets(), len(presetFacts))
	for _, name := range senders.Presets() {
		t.Run(name, func(t *testing.T) { test(t, name, newRig(t, name)) })
	}
}

func TestPresetsAccept(t *testing.T) {
	forEachPreset(t, func(t *testing.T, name string, r rig) {
		facts, request := presetFacts[name], r.sign(string(r.Sample()))
		verdict := r.check(request)
		e := accepted(t, verdict)
		require.Equal(t, "main", e.Source)
		require.Equal(t, now, e.ReceivedAt)
		require.Equal(t, facts.eventType, e.Type)
		require.Equal(t, facts.resourceType, e.ResourceType)
		require.Equal(t, facts.resourceType == "", e.ResourceID == "")
		require.Equal(t, cmp.Or(facts.onConflict, senders.Record), verdict.OnConflict)
		require.Contains(t, string(request.Body), string(e.Body))

		counts := name == "confirmo" || name == "adyen-platform"
		unordered := []string{"github", "gitlab", "meta", "slack", "standard-webhooks", "svix", "twilio"}
		require.Equal(t, counts, e.Sequence.Kind == event.Counter, "only a strictly rising number is a counter")
		require.Equal(t, !slices.Contains(unordered, name), e.Sequence.Valid())
		require.Equal(t, e.Sequence.Valid(), r.Ordered())
		require.Equal(t, counts, r.Sequenced())
		require.True(t, r.Diagnose(t.Context(), request, nil).Valid)
	})
}

func TestPresetsRefuseTampering(t *testing.T) {
	forEachPreset(t, func(t *testing.T, name string, r rig) {
		request := r.sign(string(r.Sample()))
		refused(t, senders.InvalidSignature, r.check(post(string(r.Sample()))))

		signed := request.Body
		for i := range signed {
			if name == "adyen" {
				i = bytes.Index(signed, []byte("2500")) // Only some fields are signed.
			} else if i%16 != 0 {
				continue
			}
			request.Body = slices.Clone(signed)
			request.Body[i] ^= 1
			refused(t, senders.InvalidSignature, r.check(request))
		}
		request.Body = nil
		refused(t, senders.InvalidSignature, r.check(request))
	})
}

func TestPresetsRefuseAnotherKey(t *testing.T) {
	forEachPreset(t, func(t *testing.T, name string, r rig) {
		stranger := newRig(t, name, func(c *senders.Config) {
			if c.TestKey != "" {
				c.TestKey, _, _ = c.Sender.GenerateKey()
			}
		})
		refused(t, senders.InvalidSignature, r.check(stranger.sign(string(r.Sample()))))
	})
}

func TestPresetsGiveARetryTheSameIdentity(t *testing.T) {
	forEachPreset(t, func(t *testing.T, _ string, r rig) {
		body := string(r.Sample())
		first := accepted(t, r.check(r.signAt(now.Add(-time.Minute), body)))
		require.Equal(t, first.Key(), accepted(t, r.send(body)).Key())
		require.NotEqual(t, first.Key(), accepted(t, r.send(string(r.Sample()))).Key())
	})
}

func TestPresetsCheckASignedTime(t *testing.T) {
	forEachPreset(t, func(t *testing.T, name string, r rig) {
		for _, direction := range []time.Duration{-1, 1} {
			accepted(t, r.check(r.signAt(now.Add(direction*300*time.Second), string(r.Sample()))))
			late := r.check(r.signAt(now.Add(direction*301*time.Second), string(r.Sample())))
			if presetFacts[name].timed {
				refused(t, senders.StaleTimestamp, late)
			} else {
				accepted(t, late)
			}
		}
	})
}

func TestPresetsKeepTestModeOutOfProduction(t *testing.T) {
	forEachPreset(t, func(t *testing.T, name string, live rig) {
		require.Equal(t, presetFacts[name].hasTestMode, live.Sender().Environment.From != nil)
		if !presetFacts[name].hasTestMode && live.Sender().Environment.TestWhen == nil {
			return
		}
		test := newRig(t, name, withSecrets(live.config.Secrets...), withScope("test", live.config.Merchant, "test"))
		testEvent, liveEvent := test.sign(string(test.Sample())), live.sign(string(live.Sample()))
		quarantined(t, event.WrongScope, live.check(testEvent))
		require.Equal(t, name == "6mm", live.check(testEvent).RejectWrongScope)
		if presetFacts[name].hasTestMode {
			quarantined(t, event.WrongScope, test.check(liveEvent))
		} else {
			accepted(t, test.check(liveEvent)) // as from a sandbox, whose events have no mark
		}

		both, err := senders.NewEndpoint(live.Source, test.Source)
		require.NoError(t, err)
		require.Equal(t, "test", accepted(t, both.Check(t.Context(), testEvent)).Source)
		require.Equal(t, "main", accepted(t, both.Check(t.Context(), liveEvent)).Source)
	})
}

func TestPresetsQuarantineAnotherMerchantUntilItIsConfigured(t *testing.T) {
	forEachPreset(t, func(t *testing.T, name string, r rig) {
		if r.Sender().Merchant.From == nil {
			return
		}
		ours := newRig(t, name, withSecrets(r.config.Secrets...), withScope("main", "16", ""))
		theirs := newRig(t, name, withSecrets(r.config.Secrets...), withScope("main", "17", ""))
		require.Equal(t, "16", accepted(t, ours.send(string(ours.Sample()))).Merchant)

		request := theirs.sign(string(theirs.Sample()))
		kept := quarantined(t, event.WrongScope, ours.check(request))
		quarantined(t, event.WrongScope, ours.endpoint.Recheck(t.Context(), kept))
		require.Equal(t, accepted(t, theirs.check(request)), accepted(t, theirs.endpoint.Recheck(t.Context(), kept)))
	})
}

func TestPresetsOrderByTimeOnRequest(t *testing.T) {
	forEachPreset(t, func(t *testing.T, name string, r rig) {
		config := r.config
		config.OrderByTime = true
		if r.Sender().OccurredAt.From == nil {
			_, err := senders.NewSource(config)
			require.ErrorContains(t, err, "order_by")
			return
		}
		r = newRig(t, name, func(c *senders.Config) { *c = config })
		require.True(t, r.Sequenced())
		sequence := accepted(t, r.send(string(r.Sample()))).Sequence
		if name == "adyen-platform" {
			require.Equal(t, event.Sequence{Kind: event.Counter, Value: 1}, sequence)
			return
		}
		require.Equal(t, event.Clock, sequence.Kind)
		require.WithinDuration(t, now, time.UnixMicro(sequence.Value), time.Hour)
	})
}

func TestPresetsRetryOurOwnTrouble(t *testing.T) {
	forEachPreset(t, func(t *testing.T, name string, r rig) {
		retries := r.Sender().Retries
		for _, status := range []int{http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusServiceUnavailable} {
			require.Equal(t, retries.Statuses != nil && !slices.Contains([]string{"github", "gitlab", "twilio"}, name), retries.Includes(status))
		}
		require.False(t, retries.Includes(http.StatusOK))
		if name == "confirmo" || name == "btcpay" {
			require.False(t, retries.Includes(http.StatusUnauthorized))
		}
	})
}

func TestPresetsWithDifferingRetries(t *testing.T) {
	t.Parallel()
	for name, change := range map[string][2]string{
		"stripe":            {`"pending_webhooks":1`, `"pending_webhooks":2`},
		"coinbase-commerce": {`"id":1,`, `"id":2,`},
		"btcpay":            {`"deliveryId":"`, `"deliveryId":"again`},
		"paddle":            {`"ntf_`, `"ntf_again`},
		"adyen":             {`"additionalData":{}`, `"additionalData":{"note":"x"}`},
		"wise":              {`"sent_at":"2`, `"sent_at":"3`},
	} {
		r := newRig(t, name)
		body := string(r.Sample())
		retry := strings.Replace(body, change[0], change[1], 1)
		require.NotEqual(t, body, retry, name)
		require.Equal(t, accepted(t, r.send(body)).Key(), accepted(t, r.send(retry)).Key(), name)
	}
}
