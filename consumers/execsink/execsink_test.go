//go:build unix

package execsink_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/execsink"
	"github.com/bridge/bridge/event"
)

const token = "tok_0123456789abcdefghij"

// script returns a handler that runs the text from a file, and its folder.
func script(t *testing.T, text string, args ...string) (consumers.Handler, string) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "handle.sh"), []byte(text), 0o600))
	handle, err := execsink.New(execsink.Config{
		Command: append([]string{"sh", "handle.sh"}, args...), Dir: dir,
		Env: map[string]string{"TOKEN": token, "PIN": "4711", "DEBUG": "1"},
	})
	require.NoError(t, err)
	return handle, dir
}

func read(t *testing.T, dir, name string) string {
	data, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return string(data)
}

func TestCommandGetsTheBodyTheFieldsAndNoSecret(t *testing.T) {
	t.Setenv("SIXMM_SECRET", "inherited")
	t.Setenv("BRIDGE_REPLAY", "inherited")
	handle, dir := script(t, `cat > body; env > env; printf %s "$1" > arg`, "$HOME; *")
	d := &consumers.Delivery{Consumer: "ledger", Attempt: 2, Stale: true, Event: event.Event{
		Source: "shop", ID: "$(id)\x00\n", Type: "paid", ResourceType: "order", ResourceID: "7",
		Sequence: event.Sequence{Kind: event.Counter}, Body: []byte(strings.Repeat("\xff\x00é", 100_000)),
	}}
	require.NoError(t, handle(t.Context(), d))

	require.Equal(t, string(d.Body), read(t, dir, "body"))
	require.Equal(t, "$HOME; *", read(t, dir, "arg"))
	env := read(t, dir, "env")
	require.Subset(t, strings.Split(env, "\n"), []string{
		"BRIDGE_CONSUMER=ledger", "BRIDGE_SOURCE=shop", "BRIDGE_ID=$(id)%00%0A", "BRIDGE_KEY=" + d.Key(), "BRIDGE_TYPE=paid",
		"BRIDGE_RESOURCE_TYPE=order", "BRIDGE_RESOURCE_ID=7", "BRIDGE_SEQUENCE=0", "BRIDGE_ATTEMPT=2", "BRIDGE_STALE=true",
		"TOKEN=" + token, "PATH=" + os.Getenv("PATH"),
	})
	require.NotContains(t, env, "inherited")
}

func TestOutcomes(t *testing.T) {
	body := `{"card":"4242424242424242","name":"` + strings.Repeat("n", 100_000) + `"}`
	for _, test := range []struct {
		name, script, err string
		permanent         bool
	}{
		{name: "input not read", script: `exit 0`},
		{name: "child keeps the pipes", script: `sleep 3 & exit 0`},
		{name: "failure", script: `printf 'trace\nno order 1\n\n' >&2; exit 3`, err: `exit status 3: "no order 1"`},
		{name: "permanent", script: `exit 65`, err: `exit status 65`, permanent: true},
		{name: "signal", script: `kill -9 $$`, err: `signal: killed`},
		{name: "flood", script: `yes | head -c 5000000 | tee /dev/stderr; echo end >&2; exit 1`, err: `exit status 1: "end"`},
		{name: "long line", script: `printf %09000d 7 >&2; exit 1`, err: `exit status 1: "` + strings.Repeat("0", 299) + `7"`},
		{name: "terminal codes", script: `printf '\033[2J' >&2; exit 1`, err: `exit status 1: "\x1b[2J"`},
		{name: "secrets", script: `echo "bad $TOKEN or $PIN" >&2; exit 1`, err: `exit status 1: "bad [hidden] or [hidden]"`},
		{name: "body", script: `echo "cannot parse $(head -c 40)..." >&2; exit 1`, err: `exit status 1: "cannot parse [hidden]..."`},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			handle, _ := script(t, test.script)
			err := handle(t.Context(), &consumers.Delivery{Event: event.Event{Body: []byte(body)}})
			if test.err == "" {
				require.NoError(t, err)
				return
			}
			require.EqualError(t, err, "command failed: "+test.err)
			_, permanent := errors.AsType[*consumers.PermanentError](err)
			require.Equal(t, test.permanent, permanent)
		})
	}
}

func TestMissingProgramIsRetried(t *testing.T) {
	_, err := execsink.New(execsink.Config{})
	require.ErrorContains(t, err, "must name a program")

	handle, err := execsink.New(execsink.Config{Command: []string{"./absent"}, Dir: t.TempDir()})
	require.NoError(t, err)
	err = handle(t.Context(), &consumers.Delivery{})
	require.ErrorIs(t, err, os.ErrNotExist)
	require.NotErrorAs(t, err, new(*consumers.PermanentError))
}

func TestCancelKillsGrandchildren(t *testing.T) {
	handle, dir := script(t, `(trap '' TERM; exec 3> pipe; sleep 30; echo survived >&3) & wait`)
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { result <- handle(ctx, &consumers.Delivery{}) }()

	// The pipe opens when the grandchild runs, and ends when it dies.
	pipe, err := os.Open(filepath.Join(dir, "pipe"))
	require.NoError(t, err)
	defer pipe.Close()
	cancel()
	require.ErrorIs(t, <-result, context.Canceled)
	written, err := io.ReadAll(pipe)
	require.NoError(t, err)
	require.Empty(t, written)
}
