package app

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/execsink"
	"github.com/bridge/bridge/consumers/httpsink"
	"github.com/bridge/bridge/consumers/postgres"
	"github.com/bridge/bridge/consumers/sqlite"
)

// sink is a configured consumer's handler. It connects to nothing before its
// first event, so a target that is down delays only that consumer.
type sink struct {
	handle consumers.Handler
	close  func()
}

// CheckSinks reports what only a database's driver can find wrong in a config.
func CheckSinks(config *conf.Config) error {
	sinks, err := openSinks(config, config.ConsumerNames())
	closeSinks(sinks)
	return err
}

// openSinks opens all the named consumers' sinks, or none.
func openSinks(config *conf.Config, names []string) (map[string]sink, error) {
	sinks := map[string]sink{}
	for _, name := range names {
		s, err := openSink(config.Consumers[name], config.Dir())
		if err != nil {
			closeSinks(sinks)
			return nil, config.ConsumerError(err, name)
		}
		sinks[name] = s
	}
	return sinks, nil
}

func closeSinks(sinks map[string]sink) {
	for _, s := range sinks {
		s.close()
	}
}

func openSink(c *conf.Consumer, dir string) (sink, error) {
	switch {
	case c.HTTP != nil:
		handle, err := httpsink.New(httpsink.Config{URL: c.HTTP.URL, Secret: c.HTTP.Secret, Headers: c.HTTP.Headers})
		return sink{handle, func() {}}, err
	case c.Exec != nil:
		handle, err := execsink.New(execsink.Config{Command: c.Exec, Dir: dir, Env: c.Env})
		return sink{handle, func() {}}, err
	case c.SQL.SQLite != "":
		db, err := sqlite.Open(c.SQL.SQLite)
		return sink{sqlite.Sink(db), func() { _ = db.Close() }}, err
	default:
		pool, err := openPool(c.SQL.Postgres)
		return sink{postgres.Sink(pool), pool.Close}, err
	}
}

func openPool(url string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if missing, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, missing
	}
	// The driver's error may quote the password. So would each failure to connect,
	// if a bare @ or / in the password made part of it a host or a database.
	if err != nil || strings.Contains(config.ConnConfig.Host+config.ConnConfig.Database, "@") {
		return nil, errors.New("the Postgres URL is not valid: check its port and parameters, and percent-encode special characters in the password")
	}
	if !strings.Contains(url, "pool_max_conns") {
		// Events usually share one connection. The others are for those that run alone.
		config.MaxConns = 17
	}
	return pgxpool.NewWithConfig(context.Background(), config)
}
