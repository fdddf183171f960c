package senders_test

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders"
)

const (
	transfer = `{"environment":"PRODUCTION","event":"transfer.completed","orderType":"transfer","orderId":123,"targetStatus":"SUCCESS","agentId":16}`
	warning  = `{"environment":"PRODUCTION","event":"liquidation.warning","notificationId":"42","stateVersion":"9","agentId":"16"}`
)

// edit replaces texts in a body; changes is old and new in turn.
func edit(body string, changes ...string) string {
	return strings.NewReplacer(changes...).Replace(body)
}

func sign6MM(secret, timestamp, nonce, body string) senders.Request {
	return post(body, "X-Agent-Timestamp", timestamp, "X-Agent-Nonce", nonce,
		"X-Agent-Signature", hex.EncodeToString(mac(secret, timestamp+nonce+body)))
}

func TestSixMMSignature(t *testing.T) {
	t.Parallel()
	r, timestamp := newRig(t, "6mm", withSecrets("old", "\ufeffnew\r\n")), strconv.FormatInt(now.Unix(), 10)
	accepted(t, r.check(sign6MM("old", timestamp, "n", transfer)))
	request := sign6MM("new", timestamp, "n", transfer)
	headerOf(request).Set("X-Agent-Signature", " "+strings.ToUpper(headerOf(request).Get("X-Agent-Signature")))
	accepted(t, r.check(request))

	refused(t, senders.InvalidSignature, r.check(sign6MM("new", timestamp, "", transfer)))
	refused(t, senders.InvalidSignature, r.check(sign6MM("new", "", "n", transfer)))
	refused(t, senders.InvalidSignature, r.check(sign6MM("new", "+"+timestamp, "n", transfer)))
	refused(t, senders.InvalidSignature, r.check(sign6MM("wrong", "1", "n", transfer)))
	refused(t, senders.StaleTimestamp, r.check(sign6MM("new", strings.Repeat("9", 30), "n", transfer)))

	// The signed parts have no separators, so one signature fits other splits.
	refused(t, senders.InvalidSignature, r.check(sign6MM("new", timestamp+"n", "1", transfer)))
	refused(t, senders.StaleTimestamp, r.check(sign6MM("new", timestamp+"1", "n", transfer)))
	quarantined(t, event.Malformed, r.check(sign6MM("new", timestamp, "n", "1"+transfer)))
}

func TestSixMMIdentity(t *testing.T) {
	t.Parallel()
	r := newRig(t, "6mm")
	for body, want := range map[string]string{
		transfer:                       "transfer:123:SUCCESS transfer.completed transfer 123",
		edit(transfer, "123", `"123"`): "transfer:123:SUCCESS transfer.completed transfer 123",
		edit(transfer, `"environment":"PRODUCTION",`, ""):                        "transfer:123:SUCCESS transfer.completed transfer 123",
		edit(transfer, "123", "1152921506151679043"):                             "transfer:1152921506151679043:SUCCESS transfer.completed transfer 1152921506151679043",
		edit(transfer, "SUCCESS", "FAILED", "transfer.", "reverse."):             "transfer:123:FAILED reverse.completed transfer 123",
		edit(transfer, "SUCCESS", "DEAD", "transfer.completed", "transfer.dead"): "transfer:123:DEAD transfer.dead transfer 123",
		warning: "liquidation.warning:42 liquidation.warning warning 42",
		edit(warning, "liquidation.warning", "LIQUIDATION_WARNING"): "liquidation.warning:42 liquidation.warning warning 42",
	} {
		e := accepted(t, r.send(body))
		require.Equal(t, want, strings.Join([]string{e.ID, e.Type, e.ResourceType, e.ResourceID}, " "))
		require.Equal(t, "16 PRODUCTION", e.Merchant+" "+e.Environment)
		require.False(t, e.Sequence.Valid())
	}
}

func TestSixMMQuarantine(t *testing.T) {
	t.Parallel()
	r := newRig(t, "6mm")
	for body, reason := range map[string]event.Reason{
		edit(transfer, "16", "17"):                                                event.WrongScope,
		edit(transfer, `,"agentId":16`, ""):                                       event.WrongScope,
		edit(transfer, "PRODUCTION", "SIMULATED"):                                 event.WrongScope,
		edit(transfer, "PRODUCTION", "production"):                                event.WrongScope,
		edit(transfer, `"environment":"PRODUCTION"`, `"Environment":"SIMULATED"`): event.WrongScope,
		edit(transfer, "16", "17", "completed", "new"):                            event.WrongScope,
		edit(transfer, "completed", "new"):                                        event.UnknownEvent,
		edit(transfer, "completed", "new", "123", "null"):                         event.UnknownEvent,
		edit(transfer, `"PRODUCTION"`, `["SIMULATED"]`):                           event.Malformed,
		edit(transfer, "16}", `16,"environment":"SIMULATED"}`):                    event.Malformed,
		edit(transfer, "123", "null"):                                             event.Malformed,
		edit(transfer, "SUCCESS", " "):                                            event.Malformed,
		edit(transfer, "SUCCESS", ""):                                             event.Malformed,
		edit(warning, `"42"`, `""`):                                               event.Malformed,
		edit(warning, `"42"`, `"0"`):                                              event.Malformed,
		edit(warning, `"42"`, `"4x"`):                                             event.Malformed,
		"[" + transfer + "]":                                                      event.Malformed,
	} {
		require.Equal(t, body, string(quarantined(t, reason, r.send(body)).Body))
	}
}

func TestComposedIDsAreNeverAmbiguous(t *testing.T) {
	t.Parallel()
	r, seen := newRig(t, "6mm"), map[string][]string{}
	rapid.Check(t, func(rt *rapid.T) {
		part := rapid.SampledFrom([]string{"a", ":", "a:", ":a", "%3A", "a:a"})
		parts := rapid.SliceOfN(part, 3, 3).Draw(rt, "parts")
		id := accepted(t, r.send(fmt.Sprintf(
			`{"event":"transfer.dead","agentId":16,"orderType":%q,"orderId":%q,"targetStatus":%q}`, parts[0], parts[1], parts[2]))).ID
		if earlier, found := seen[id]; found {
			require.Equal(rt, earlier, parts)
		}
		seen[id] = parts
	})
}

func TestSourcesShareAPathByScopeAndKey(t *testing.T) {
	t.Parallel()
	live := newRig(t, "6mm", withScope("live", "16", ""), withSecrets("a"))
	simulated := newRig(t, "6mm", withScope("simulated", "16", "SIMULATED"), withSecrets("a"), func(c *senders.Config) {
		c.MaxBody, c.Tolerance = 200, time.Minute
	})
	other := newRig(t, "6mm", withScope("other", "17", "production"), withSecrets("b"))
	endpoint, err := senders.NewEndpoint(live.Source, simulated.Source, other.Source)
	require.NoError(t, err)
	require.Equal(t, senders.DefaultMaxBody, endpoint.MaxBody())
	check := func(request senders.Request) senders.Verdict { return endpoint.Check(t.Context(), request) }
	simulation := edit(transfer, "PRODUCTION", "SIMULATED")

	require.Equal(t, "live", accepted(t, check(live.sign(transfer))).Source)
	require.Equal(t, "simulated", accepted(t, check(live.sign(simulation))).Source)
	require.Equal(t, "other", accepted(t, check(other.sign(edit(transfer, "16", "17")))).Source)
	require.Equal(t, "other", quarantined(t, event.WrongScope, check(other.sign(transfer))).Source)

	padding := strings.Repeat(" ", 200-len(simulation))
	accepted(t, check(live.sign(simulation+padding)))
	refused(t, senders.TooLarge, check(live.sign(simulation+padding+" ")))
	refused(t, senders.TooLarge, simulated.check(post(simulation+padding+" ")))
	accepted(t, check(live.signAt(now.Add(-2*time.Minute), transfer)))
	refused(t, senders.StaleTimestamp, check(live.signAt(now.Add(-2*time.Minute), simulation)))

	request := live.sign(transfer)
	request.Method = http.MethodGet
	refused(t, senders.MethodNotAllowed, check(request))
}

func TestSourcesThatCannotBeToldApartShareNoPath(t *testing.T) {
	t.Parallel()
	for problem, pair := range map[string][2]rig{
		"same merchant and environment": {newRig(t, "6mm"), newRig(t, "6mm", withScope("b", "16", "PRODUCTION"))},
		"different senders":             {newRig(t, "6mm"), newRig(t, "stripe")},
		"key in common":                 {newRig(t, "confirmo"), newRig(t, "confirmo", withScope("b", "17", ""))},
	} {
		_, err := senders.NewEndpoint(pair[0].Source, pair[1].Source)
		require.ErrorContains(t, err, problem)
	}
}

func TestRecheckUsesTodaysConfigAndTheTimeOfArrival(t *testing.T) {
	t.Parallel()
	r, lastYear := newRig(t, "6mm", withSecrets("a")), now.AddDate(-1, 0, 0)
	request := r.signAt(lastYear, edit(transfer, "completed", "new"), "Cookie", "private")
	request.ReceivedAt = lastYear
	kept := quarantined(t, event.UnknownEvent, r.check(request))
	require.Equal(t, "transfer.new", kept.Type)
	require.NotContains(t, fmt.Sprint(kept.Header), "private")

	wider := senders.Description{Extends: "6mm", KnownTypes: []string{"transfer.*"}}
	require.Equal(t, lastYear, accepted(t, rigFor(t, wider, withSecrets("a")).endpoint.Recheck(t.Context(), kept)).ReceivedAt)
	refused(t, senders.InvalidSignature, rigFor(t, wider, withSecrets("b")).endpoint.Recheck(t.Context(), kept))
}
