package conf

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/httpsink"
	"github.com/bridge/bridge/crypto"
	"github.com/bridge/bridge/event"
)

const postgresConcurrency = 64

// Consumer is one business domain that `bridge serve` runs. It has one sink:
// http, exec or sql.
type Consumer struct {
	// Sources are the names of the sources to read.
	Sources List `yaml:"sources"`
	// Types selects events by type; * matches any run of characters. The default is all.
	Types List `yaml:"types"`
	// Mode is latest, for state, or every, for money. It is required if a source numbers its events or has order_by: time, and is otherwise every.
	Mode Word `yaml:"mode"`
	// Concurrency is the most resources that are worked on at once. The default is
	// 16, or 64 for Postgres, where events that wait together share a commit.
	Concurrency Count `yaml:"concurrency"`
	// Timeout fails an attempt that takes longer. The default is 30s, or none for exec.
	Timeout Duration `yaml:"timeout"`
	// Retry is the schedule of a failing event. The default spans a week.
	Retry Retry `yaml:"retry"`

	// HTTP posts each event to a URL.
	HTTP *HTTPSink `yaml:"http"`
	// Exec is a program and its arguments, run for each event in the config's folder, with no shell.
	Exec []string `yaml:"exec"`
	// Env is added to the environment of exec, which inherits none of the bridge's secrets.
	Env map[string]string `yaml:"env"`
	// SQL keeps a table of events and a table of each resource's latest state.
	SQL *SQLSink `yaml:"sql"`
}

// Retry is the schedule of a failing event.
type Retry struct {
	// Attempts is how many failures make a dead letter. The default is 1000.
	Attempts Count `yaml:"attempts"`
	// Min is the first wait, which then doubles. The default is 1s.
	Min Duration `yaml:"min"`
	// Max is the longest wait before jitter. The default is 10m.
	Max Duration `yaml:"max"`
}

// HTTPSink is an endpoint of yours.
type HTTPSink struct {
	// URL is where events are posted. Redirects are not followed.
	URL string `yaml:"url"`
	// Secret signs each request as Standard Webhooks.
	Secret string `yaml:"secret"`
	// SecretFile is a file that holds the secret.
	SecretFile string `yaml:"secret_file"`
	// Headers are added to each request.
	Headers map[string]string `yaml:"headers"`
}

// SQLSink is a database of yours: Postgres or SQLite.
type SQLSink struct {
	// Postgres is a URL such as postgres://user:password@host/database.
	Postgres string `yaml:"postgres"`
	// SQLite is the path of a database file, which is created if need be.
	SQLite string `yaml:"sqlite"`
}

// Dir returns the config file's folder, where relative paths start.
func (c *Config) Dir() string { return c.doc.dir }

// ConsumerNames returns the names of the consumers, sorted.
func (c *Config) ConsumerNames() []string { return slices.Sorted(maps.Keys(c.Consumers)) }

// Settings returns what the consumer runtime needs.
func (s *Consumer) Settings(name string) consumers.Config {
	return consumers.Config{
		Name: name, Sources: s.Sources, Types: event.Types(s.Types), Mode: consumers.Mode(s.Mode),
		Concurrency: int(s.Concurrency), Timeout: time.Duration(s.Timeout),
		Retry: consumers.Retry{Attempts: int(s.Retry.Attempts), Min: time.Duration(s.Retry.Min), Max: time.Duration(s.Retry.Max)},
	}
}

// ConsumerError gives err the position of a consumer's key.
func (c *Config) ConsumerError(err error, name string, key ...string) error {
	return c.doc.problem(keysUnder("consumers", name)(key...), "%v", err)
}

// keyMaker returns the whole key for the last parts of one.
type keyMaker func(parts ...string) []string

func keysUnder(parent ...string) keyMaker {
	return func(parts ...string) []string { return slices.Concat(parent, parts) }
}

func (c *Config) checkConsumers() {
	for _, name := range c.ConsumerNames() {
		s, key := cmp.Or(c.Consumers[name], &Consumer{}), keysUnder("consumers", name)
		if !validName.MatchString(name) {
			c.doc.fail(key(), "a name has 1 to 64 letters, digits, '-' and '_'")
		}
		c.checkSelection(s, key)
		c.checkTimes(s, key)
		c.checkSink(s, key)
	}
}

func (c *Config) checkSelection(s *Consumer, key keyMaker) {
	if len(s.Sources) == 0 {
		c.doc.fail(key("sources"), "is required; name %s", choices(c.SourceNames()))
	}
	var sequenced []string
	for _, name := range s.Sources {
		if c.Sources[name] == nil {
			c.doc.fail(key("sources"), "%q is not a source in this file; use %s", name, choices(c.SourceNames()))
			continue
		}
		switch source, err := c.NewSource(name, LargestBody); {
		case err != nil: // it is reported with the source
		case s.Mode == "" && source.Sequenced():
			sequenced = append(sequenced, name)
		case s.Mode == Word(consumers.Latest) && !source.Ordered():
			c.doc.warn(key("mode"), "latest has nothing to order the events of "+name+" by, so an older one can overwrite a newer one; "+
				"they need a resource, and a sequence or a time of change")
		}
	}
	if len(sequenced) > 0 {
		c.doc.fail(key("mode"), "is required, as events of %s have sequences; "+
			"use latest to keep state, which drops late events, or every to count money, which drops none", sequenced[0])
	}
	c.oneOf(s.Mode, []Word{Word(consumers.Latest), Word(consumers.Every)}, key("mode")...)
	if err := event.Types(s.Types).Validate(); err != nil {
		c.doc.fail(key("types"), "%v", err)
	}
}

func (c *Config) checkTimes(s *Consumer, key keyMaker) {
	positive := func(value Duration, key []string) {
		if value == 0 && c.doc.has(key...) {
			c.doc.fail(key, "must be more than 0; leave it out for the default")
		}
	}
	positive(s.Retry.Min, key("retry", "min"))
	positive(s.Retry.Max, key("retry", "max"))
	if s.Retry.Max != 0 && s.Retry.Max < s.Retry.Min {
		c.doc.fail(key("retry", "max"), "must not be below min")
	}
	if s.Exec == nil {
		positive(s.Timeout, key("timeout"))
		s.Timeout = cmp.Or(s.Timeout, Duration(httpsink.DefaultTimeout))
	}
}

func (c *Config) checkSink(s *Consumer, key keyMaker) {
	sinks := 0
	if s.HTTP != nil {
		sinks++
		c.checkHTTPSink(s.HTTP, keysUnder(key("http")...))
	}
	if s.SQL != nil {
		sinks++
		c.checkSQLSink(s.SQL, keysUnder(key("sql")...))
		if s.SQL.Postgres != "" {
			s.Concurrency = cmp.Or(s.Concurrency, postgresConcurrency)
		}
	}
	if s.Exec != nil {
		sinks++
		c.checkExecSink(s, key)
	} else if s.Env != nil {
		c.doc.fail(key("env"), "is only for exec")
	}
	if sinks != 1 {
		c.doc.fail(key(), "needs exactly one of http, exec and sql; a consumer in your own Go program is not listed here")
	}
}

// checkHTTPSink leaves the secret in Secret, wherever it came from.
func (c *Config) checkHTTPSink(s *HTTPSink, key keyMaker) {
	if _, err := httpsink.ParseURL(s.URL); err != nil {
		c.doc.fail(key("url"), "%v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		if err := httpsink.CheckHeader(name, s.Headers[name]); err != nil {
			c.doc.fail(key("headers", name), "%v", err)
		}
		if credentialHeader.MatchString(name) {
			c.refuseStandIn(s.Headers[name], key("headers", name))
		}
	}
	secretKey := key("secret")
	if s.SecretFile != "" {
		if s.Secret != "" {
			c.doc.fail(secretKey, "give secret or secret_file, not both")
		}
		secretKey = key("secret_file")
		s.Secret = c.readSecret(s.SecretFile, secretKey)
	} else if s.Secret == "" && (c.doc.has(secretKey...) || c.doc.has(key("secret_file")...)) {
		c.doc.fail(secretKey, "is empty; give a secret, or leave the key out to send unsigned requests")
	}
	if c.refuseStandIn(s.Secret, secretKey) {
		return
	}
	if _, err := crypto.NewStandardSigner(s.Secret); s.Secret != "" && err != nil {
		c.doc.fail(secretKey, "%v", err)
	}
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (c *Config) checkExecSink(s *Consumer, key keyMaker) {
	if len(s.Exec) == 0 || s.Exec[0] == "" {
		c.doc.fail(key("exec"), "must name a program, like [python3, handle.py]")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		if !variableName.MatchString(name) {
			c.doc.fail(key("env", name), "a variable's name has letters, digits and '_', and starts with no digit")
		}
	}
}

func (c *Config) checkSQLSink(s *SQLSink, key keyMaker) {
	s.Postgres, s.SQLite = crypto.Trim(s.Postgres), c.resolve(s.SQLite)
	switch {
	case (s.Postgres == "") == (s.SQLite == ""):
		c.doc.fail(key(), "needs either postgres, a URL, or sqlite, a file")
	case s.Postgres != "" && !strings.HasPrefix(s.Postgres, "postgres://") && !strings.HasPrefix(s.Postgres, "postgresql://"):
		c.doc.fail(key("postgres"), "must look like postgres://user:password@host/database")
	}
}
