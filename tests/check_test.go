package tests

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/served"
	"github.com/bridge/bridge/stream"
)

func TestCheckFindsASinkThatCannotWork(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	for name, text := range map[string]string{
		"bare.sh": "echo\n", "good.sh": "#!/usr/bin/env sh\n", "crlf.sh": "#!/bin/sh\r\n", "bom.sh": "\ufeff#!/bin/sh\n", "odd.sh": "#!/usr/bin/env no-such-shell\n",
	} {
		s.write(name, text)
		require.NoError(t, os.Chmod(s.path(name), 0o700))
	}
	s.write("plain.sh", "#!/bin/sh\n")
	use := func(sink string) {
		s.configure(embeddedNATS + fundsSource + "consumers: {c: {sources: [funds], " + sink + "}}\n")
	}
	for _, sink := range []string{"exec: [./good.sh]", "exec: [sh, plain.sh]", "sql: {sqlite: new.db}"} {
		use(sink)
		require.Contains(t, s.run("check"), "is valid")
	}
	require.NoFileExists(t, s.path("new.db"))
	for sink, want := range map[string]string{
		"exec: [./none.sh]":         "no such file",
		"exec: [none]":              "not found in $PATH",
		"exec: [./plain.sh]":        "chmod +x",
		"exec: [good.sh]":           "put ./ before it",
		"exec: [sh good.sh]":        "an item of its own",
		"exec: [./bare.sh]":         "no #! line",
		"exec: [./crlf.sh]":         "CRLF",
		"exec: [./bom.sh]":          "byte order mark",
		"exec: [./odd.sh]":          `names "no-such-shell"`,
		"sql: {sqlite: none/my.db}": "cannot write in",
		"sql: {sqlite: .}":          "is a folder",
	} {
		use(sink)
		assert.Contains(t, s.fail("check"), want, sink)
		output, err := s.command("check", "--offline").CombinedOutput()
		require.NoError(t, err)
		assert.Contains(t, string(output), want)
	}

	use("exec: [./none.sh]")
	bridge := s.serve()
	require.Contains(t, bridge.Output(), "cannot start")
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(1)), "receiving does not depend on a sink")
}

func TestSendAsksBeforeAConsumerGetsAMadeUpEvent(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource+
		"  unread: {sender: 6mm, secrets: s, merchant: 17}\n  sim: {sender: 6mm, secrets: s, merchant: 16, environment: test}\n"+
		"  go: {sender: 6mm, secrets: s, merchant: 18}\nconsumers: {payouts: {sources: [funds, sim], exec: ['true']}}\n")
	s.serve()
	store, err := stream.DialDir(t.Context(), s.path("bridge-data"))
	require.NoError(t, err)
	defer store.Close()
	require.NoError(t, consumers.Create(t.Context(), store, consumers.Config{Name: "own", Sources: []string{"go"}}))
	send := func(args, typed string) string {
		cmd := exec.Command("script", "--quiet", "--command", fmt.Sprintf("'%s' send %s", program(t), args), os.DevNull)
		cmd.Dir, cmd.Stdin = s.dir, strings.NewReader(typed)
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}

	require.Contains(t, send("funds", "n\n"), "payouts will take this event for a real one")
	require.Contains(t, send("go", "n\n"), "own will take this event for a real one")
	require.Empty(t, s.events())
	require.Contains(t, send("funds", "y\n"), "RECEIVED")
	for _, args := range []string{"funds --yes", "unread", "sim"} {
		require.Contains(t, send(args, "n\n"), "RECEIVED", args)
	}
	require.Contains(t, s.run("send", "funds"), "RECEIVED", "a script is not asked")
}

func TestAGoConsumerWarnsOfASourceThatNoBridgeServes(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	s.serve()
	store, err := stream.DialDir(t.Context(), s.path("bridge-data"))
	require.NoError(t, err)
	defer store.Close()
	require.False(t, served.ByNobody(t.Context(), store, "funds"))

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var log bytes.Buffer
	config := consumers.Config{Name: "own", Sources: []string{"funds", "Funds"}}
	config.Log = zerolog.New(zerolog.SyncWriter(&log)).Level(zerolog.WarnLevel).Hook(zerolog.HookFunc(func(*zerolog.Event, zerolog.Level, string) { cancel() }))
	require.NoError(t, consumers.Run(ctx, store, config, func(context.Context, *consumers.Delivery) error { return nil }))
	require.Contains(t, log.String(), `"source":"Funds","message":"no running bridge serves this source`)
}
