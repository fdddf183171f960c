//go:build linux

package main

import (
	"encoding/json"
	"fmt"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/tests/faults/history"
)

// The sources. Each has the path /webhooks/<name>.
const (
	subscriptions = "subscriptions"
	funds         = "funds"
)

var sixMM = standin.SixMM{Secret: "a secret of the merchant"}

// concurrency is the default of every consumer.
const concurrency = 16

// allConsumers are those of `bridge serve`, and the ledger program's.
var allConsumers = map[string]history.Consumer{
	"mirror":   {Sources: []string{subscriptions}, Latest: true},
	"payments": {Sources: []string{subscriptions, funds}, Types: []string{"subscription.payment.*", "transfer.*"}},
	"alerts":   {Sources: []string{funds}, Types: []string{"liquidation.warning"}, Blocked: true},
	"archive":  {Sources: []string{subscriptions}, Latest: true, SQL: true},
	"ledger":   {Sources: []string{subscriptions, funds}, SQL: true},
}

// placements are the consumers in each bridge's config. With external servers each has a standby.
var placements = map[topology][][]string{
	embedded: {{"mirror", "payments", "alerts", "archive"}},
	single:   {{"mirror", "payments", "alerts", "archive"}, {"mirror", "payments", "alerts", "archive"}},
	cluster:  {{"mirror", "payments", "alerts"}, {"payments", "archive", "alerts"}, {"archive", "mirror"}},
}

func (w *world) bridgeConfig(listen, admin string, consumers []string) string {
	config := fmt.Sprintf(`listen: %s
admin: {listen: %q}
sources:
  subscriptions: {sender: confirmo, path: /webhooks/subscriptions, jwks_url: %q}
  funds: {sender: 6mm, secrets: [%q], merchant: %d}
consumers:
`, listen, admin, w.confirmo.JWKSURL(), sixMM.Secret, standin.Merchant)

	for _, name := range consumers {
		c, mode := allConsumers[name], "every"
		if c.Latest {
			mode = "latest"
		}
		sink := fmt.Sprintf(`http: {url: "%s/%s/${PROCESS}"}`, w.sink.url, name)
		if c.SQL {
			sink = fmt.Sprintf("sql: {postgres: %q}", w.database.URL())
		}
		config += fmt.Sprintf("  %s: {sources: %s, types: %s, mode: %s, retry: {attempts: 1000000, min: 100ms, max: 4s}, %s}\n",
			name, list(c.Sources), list(c.Types), mode, sink)
	}
	return config
}

func list(items []string) []byte {
	text, _ := json.Marshal(append([]string{}, items...)) // cannot fail
	return text
}
