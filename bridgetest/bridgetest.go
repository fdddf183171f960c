// Package bridgetest starts a whole bridge for a Go test: the real listener,
// verifier and synced store, on free ports and in a temporary folder.
//
//	b := bridgetest.New(t)
//	b.Send(bridgetest.Funds, standin.FundsEvent{OrderID: 7}.Body())
//	events := b.Events()
package bridgetest

import (
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/sandbox"
	"github.com/bridge/bridge/stream"
)

// The sources that every test bridge has.
const (
	// Subscriptions receives from a stand-in for Confirmo.
	Subscriptions = sandbox.Subscriptions
	// Funds receives from a stand-in for 6MM, for [standin.Merchant] in production.
	Funds = sandbox.Funds
)

// Bridge is a bridge that runs until its test ends. Its methods fail the test
// on an error, so call them from the test's goroutine.
type Bridge struct {
	// Confirmo and SixMM sign for the two sources.
	Confirmo *standin.Confirmo
	SixMM    standin.SixMM

	t   testing.TB
	box *sandbox.Sandbox
}

// Options add to a test bridge's config.
type Options struct {
	// Sources is YAML for more sources, as it would stand under `sources:`.
	Sources string
	// Config is YAML for more top-level keys, such as `consumers:`.
	Config string
}

// New starts a bridge with the sources [Subscriptions] and [Funds].
func New(t testing.TB) *Bridge {
	t.Helper()
	return NewWith(t, Options{})
}

// NewWith is [New] with more config.
func NewWith(t testing.TB, opts Options) *Bridge {
	t.Helper()
	more := "  " + strings.ReplaceAll(opts.Sources, "\n", "\n  ") + "\n" + opts.Config
	log := zerolog.New(zerolog.ConsoleWriter{Out: t.Output(), NoColor: true}).Level(zerolog.WarnLevel).With().Timestamp().Logger()
	box, err := sandbox.Start(t.Context(), t.TempDir(), more, log)
	if err != nil {
		t.Fatalf("start bridge: %v", err)
	}
	t.Cleanup(box.Close)
	return &Bridge{Confirmo: box.Confirmo, SixMM: box.SixMM, t: t, box: box}
}

// ConfigFile returns the path of the bridge's config, for bridge.Connect.
func (b *Bridge) ConfigFile() string { return b.box.Config.File() }

// Store returns the bridge's store.
func (b *Bridge) Store() *stream.Store { return b.box.Store() }

// URL returns where the sender of a source posts.
func (b *Bridge) URL(source string) string {
	b.t.Helper()
	if b.box.Config.Sources[source] == nil {
		b.t.Fatalf("the bridge has no source %q", source)
	}
	return b.box.URL(source)
}

// AdminURL returns the address of the admin listener.
func (b *Bridge) AdminURL() string { return "http://" + b.box.AdminAddr().String() }

// Send signs body as the sender of a source would, and posts it.
func (b *Bridge) Send(source string, body []byte) standin.Answer {
	b.t.Helper()
	answer, err := b.send(b.URL(source), source, body)
	if err != nil {
		b.t.Fatalf("send to %s: %v", source, err)
	}
	return answer
}

func (b *Bridge) send(url, name string, body []byte) (standin.Answer, error) {
	if signer := b.box.Signer(name); signer != nil {
		return standin.Send(b.t.Context(), url, signer, body)
	}
	source, err := b.box.Config.NewSource(name, conf.LargestBody)
	if err != nil {
		return standin.Answer{}, err
	}
	signed, err := source.Sign(body, time.Now())
	if err != nil {
		return standin.Answer{}, err
	}
	if signed.Query != "" {
		url += "?" + signed.Query
	}
	return standin.Post(b.t.Context(), url, signed.Header, signed.Body)
}

// Events returns the stored events, oldest first.
func (b *Bridge) Events() []event.Event {
	b.t.Helper()
	return collect(b.t, b.Store().Events(b.t.Context(), stream.Filter{}))
}

// Quarantined returns the quarantined requests, oldest first.
func (b *Bridge) Quarantined() []event.Quarantined {
	b.t.Helper()
	return collect(b.t, b.Store().QuarantineList(b.t.Context(), stream.QuarantineFilter{}))
}

func collect[T any](t testing.TB, items iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range items {
		if err != nil {
			t.Fatalf("read the store: %v", err)
		}
		all = append(all, item)
	}
	return all
}
