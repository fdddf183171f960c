package conf_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
)

// beforeConsumers has four lines, so a consumer after it is on line 5.
const beforeConsumers = `sources:
  funds: {sender: 6mm, merchant: 16, secrets: s}
  subs: {sender: confirmo, path: /p, jwks_url: "http://127.0.0.1:1/keys"}
consumers:
`

func TestConsumers(t *testing.T) {
	file := write(t, beforeConsumers+`
  hook:
    sources: [subs, funds]
    types: "subscription.*"
    mode: Latest
    concurrency: 4
    retry: {attempts: 3, min: 2s, max: 1h}
    http: {url: "http://127.0.0.1:1/in", secret_file: key}
  script: {sources: funds, exec: [cut, -d, " ", -f, 01], env: {DEBUG: true, PORT: 080}}
  table: {sources: funds, timeout: 1m, sql: {sqlite: events.db}}
  warehouse: {sources: funds, sql: {postgres: "postgresql:///shop"}}
`, "key", "s3cret\r\n")
	c, err := conf.Load(file)
	require.NoError(t, err)
	require.Equal(t, consumers.Config{
		Name: "hook", Sources: []string{"subs", "funds"}, Types: event.Types{"subscription.*"}, Mode: consumers.Latest,
		Concurrency: 4, Timeout: 30 * time.Second, Retry: consumers.Retry{Attempts: 3, Min: 2 * time.Second, Max: time.Hour},
	}, c.Consumers["hook"].Settings("hook"))
	require.Equal(t, "s3cret", c.Consumers["hook"].HTTP.Secret)
	require.Equal(t, &conf.Consumer{
		Sources: conf.List{"funds"}, Exec: []string{"cut", "-d", " ", "-f", "01"}, Env: map[string]string{"DEBUG": "true", "PORT": "080"},
	}, c.Consumers["script"])
	require.Equal(t, filepath.Join(filepath.Dir(file), "events.db"), c.Consumers["table"].SQL.SQLite)
	require.Equal(t, time.Minute, c.Consumers["table"].Settings("table").Timeout)
	require.Equal(t, 64, c.Consumers["warehouse"].Settings("warehouse").Concurrency)
}

func TestConsumerErrorsNameTheLineAndTheFix(t *testing.T) {
	t.Setenv("EMPTY", "")
	const hook = `sources: funds, http: {url: "http://127.0.0.1:1/hunter2"`
	for _, test := range [][2]string{
		{``, `: needs exactly one of http, exec and sql`},
		{hook + `}, exec: [a]`, `: needs exactly one of`},
		{`exec: [a]`, `.sources: is required; name funds or subs`},
		{`sources: fund, exec: [a]`, `.sources: "fund" is not a source.*use funds or subs`},
		{`sources: [funds, subs], exec: [a]`, `.mode: is required, as events of subs have sequences.*latest.*every`},
		{hook + `}, mode: all`, `.mode: "all" is unknown; use latest or every`},
		{hook + `}, types: [""]`, `.types: has an empty pattern`},
		{hook + `}, concurrency: 0`, `.concurrency: "0" is not a whole number from 1`},
		{hook + `}, timeout: 0s`, `.timeout: must be more than 0`},
		{hook + `}, retry: {min: 0s}`, `.retry.min: must be more than 0`},
		{hook + `}, retry: {min: 2m, max: 1m}`, `.retry.max: must not be below min`},
		{hook + `}, retry: {tries: 2}`, `.retry.tries: unknown key; use attempts, max or min`},
		{hook + `}, env: {A: b}`, `.env: is only for exec`},
		{hook + `, secret: "${EMPTY}"}`, `.http.secret: is empty`},
		{hook + `, secret: " "}`, `.http.secret: .*empty`},
		{hook + `, secret: "whsec_hunter2!"}`, `.http.secret: .*not base64`},
		{hook + `, secret_file: missing}`, `.http.secret_file: .*no such file`},
		{hook + `, secret: hunter2, secret_file: missing}`, `.http.secret: .*not both`},
		{hook + `, headers: {Webhook-Id: hunter2}}`, `.http.headers.Webhook-Id: .*set by the bridge`},
		{`sources: funds, http: {url: "app/hunter2"}`, `.http.url: the URL must look like`},
		{`sources: funds, exec: python3 handle.py`, `.exec: .*a list`},
		{`sources: funds, exec: []`, `.exec: must name a program`},
		{`sources: funds, exec: [a], env: {A=B: hunter2}`, `.env.A=B: a variable's name`},
		{`sources: funds, sql: {}`, `.sql: needs either postgres`},
		{`sources: funds, sql: {postgres: "postgres://", sqlite: b}`, `.sql: needs either postgres`},
		{`sources: funds, sql: {postgres: "mysql://u:hunter2@db"}`, `.sql.postgres: must look like postgres://`},
	} {
		_, err := conf.Load(write(t, beforeConsumers+"  c: {"+test[0]+"}"))
		require.Error(t, err, test[0])
		assert.Regexp(t, `bridge\.yaml:5: consumers\.c`+test[1], err.Error())
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err := conf.Load(write(t, beforeConsumers+"  a.b:\n"))
	require.ErrorContains(t, err, ":5: consumers.a.b: a name has")
}
