package pgtest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// ErrMissing means that the Postgres server is not installed.
var ErrMissing = errors.New("no Postgres server is installed: put initdb and postgres on PATH, or apt install postgresql")

// findBinaries returns the folder of initdb and postgres. Debian keeps it off PATH.
func findBinaries() (string, error) {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	postgres, err := exec.LookPath("postgres")
	if err != nil {
		return "", ErrMissing
	}
	return filepath.Dir(postgres), nil
}

// Require skips the test if Postgres is not installed. With CI=true it fails
// the test instead, so that CI cannot pass without Postgres.
func Require(tb testing.TB) {
	tb.Helper()
	if _, err := findBinaries(); err != nil {
		if os.Getenv("CI") == "true" {
			tb.Fatal(err)
		}
		tb.Skip(err)
	}
}

// New is [Require], then [Start] for a server that ends with the test.
func New(tb testing.TB, settings ...string) *Server {
	tb.Helper()
	Require(tb)
	s, err := Start(settings...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := s.Close(); err != nil {
			tb.Error(err)
		}
	})
	return s
}
