package conf_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders"
)

func TestOwnSenders(t *testing.T) {
	_, public, err := senders.Description{Extends: "sendgrid"}.GenerateKey()
	require.NoError(t, err)
	c, err := conf.Load(write(t, `
senders:
  Acme:
    signature: {algorithm: HMAC-SHA256, from: "{header.Sig}", encoding: Base64, signs: "{body}"}
    environment: {from: "{body.live}", live: true, test: false}
    id: &id "{body.id}"
    resource: {type: order, id: *id}
    occurred_at: {from: "{body.at}"}
    max_body: 1024
    retries: {statuses: [429, 5xx], for: 2h}
  acme-v2: {extends: acme, type: v2}
sources:
  named: &named {sender: acme, secrets: s, order_by: time}
  merged: {<<: *named, environment: test}
  chained: {sender: acme-v2, secrets: s}
  inline: {sender: &inline {extends: acme-v2, type: v3}, secrets: s}
  aliased: {sender: *inline, secrets: s}
  preset:
    sender:
      extends: GitHub
      type: changed
    secrets: s
  mail: {sender: sendgrid, public_key_files: key.pem}
`, "key.pem", public))
	require.NoError(t, err)
	for name, eventType := range map[string]string{"named": "", "merged": "", "chained": "v2", "inline": "v3", "aliased": "v3", "preset": "changed"} {
		source, err := c.NewSource(name, conf.LargestBody)
		require.NoError(t, err)
		endpoint, err := senders.NewEndpoint(source)
		require.NoError(t, err)
		signed, err := source.Sign(source.Sample(), time.Now())
		require.NoError(t, err)
		verdict := endpoint.Check(t.Context(), signed.Request(time.Now()))
		require.Len(t, verdict.Events, 1, verdict.Detail)
		require.Equal(t, eventType, verdict.Events[0].Type)
		require.Equal(t, name != "preset", verdict.Events[0].Sequence.Kind == event.Clock)
		require.Equal(t, name != "preset", source.MaxBody() == 1024)
	}
}

func TestSenderErrorsNameTheLine(t *testing.T) {
	const named = "sources: {a: {sender: acme, secrets: hunter2}}\nsenders:\n  acme:\n    extends: stripe\n"
	const inline = "sources:\n  a:\n    secrets: hunter2\n    sender:\n      extends: stripe\n"
	for config, want := range map[string]string{
		named + "    id: body.id":                                                           `:5: senders.acme.id: body.id would be constant`,
		named + "    id: {body.id}":                                                         `:5: senders.acme.id: put a template in quotes: "{body.id}"`,
		named + "    idd: x":                                                                `:5: senders.acme.idd: unknown key; use .* id, `,
		named + "    signature:\n      header: X":                                           `:6: senders.acme.signature.header: unknown key; use .*from`,
		named + "    signature:\n      - header: X":                                         `:6: senders.acme.signature.0.header: unknown key; use .*from`,
		named + "    signature:\n      signs: '{timestamp}'":                                `:6: senders.acme.signature.signs: nothing of the body is signed`,
		named + "    resource:\n      - id: a\n      - type: b":                             `:7: senders.acme.resource.1: say with id`,
		named + "    max_body: lots":                                                        `:5: senders.acme.max_body: .*such as 8MiB`,
		named + "    retries: {for: long}":                                                  `:5: senders.acme.retries.for: .*such as 72h`,
		named + "  loop: {extends: loop}":                                                   `:5: senders.loop: "loop" is not a known sender; use acme, 6mm`,
		inline + "      timestamp:\n        unit: days":                                     `:7: sources.a.sender.timestamp.unit: "days" is not one of seconds, milliseconds`,
		inline + "      color: red":                                                         `:6: sources.a.sender.color: unknown key; use .*signature`,
		inline + "    order_by: size":                                                       `:6: sources.a.order_by: .*sequence or time`,
		"sources:\n  a: {secrets: hunter2}":                                                 `:2: sources.a.sender: "" is not a known sender`,
		"sources:\n  a: {sender: {id: '{body.id}'}, secrets: s}":                            `:2: sources.a.sender.signature: a sender needs a signature`,
		"sources:\n  a:\n    sender: wise\n    path: /x\n    public_key_files: bridge.yaml": `:5: sources.a.public_key_files: not a public key`,
	} {
		_, err := conf.Load(write(t, config))
		require.Error(t, err, config)
		assert.Regexp(t, `^[^\n]*bridge\.yaml`+want+`[^\n]*$`, err.Error())
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestNamesOnOneLineKeepTheirOrder(t *testing.T) {
	c, err := conf.Load(write(t, `
senders: {d: stripe, a: d, e: a, b: e, c: b}
sources: {z: {sender: c, secrets: s}, y: {sender: d, secrets: s}}
`))
	require.NoError(t, err)
	require.Equal(t, []string{"z", "y"}, c.SourceNames())
}

func TestLatestWarnsIfNothingOrdersTheEvents(t *testing.T) {
	for source, warnings := range map[string]int{"stripe": 0, "stripe, order_by: sequence": 1, "slack": 1, "slack, order_by: time": 0, "github": 1} {
		c, err := conf.Load(write(t, "sources: {s: {secrets: "+goodSecret+", sender: "+source+"}}\nconsumers: {c: {sources: s, mode: latest, exec: [sh]}}"))
		require.NoError(t, err)
		require.Len(t, c.Warnings(), warnings, source)
	}
}
