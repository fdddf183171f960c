package tests

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/stream"
)

func TestAConsumerWhoseStateIsGoneIsListedAsBlockedAndCanBeRemoved(t *testing.T) {
	t.Parallel()
	s := newDamageSite(t, embeddedNATS)
	bridge := s.serve()
	s.sendLarge(1, 1)
	s.awaitCalls("late", 1)
	require.NoError(t, bridge.Stop())
	require.NoError(t, os.RemoveAll(filepath.Dir(filepath.Dir(blockPath(s.path("bridge-data"), stream.JournalPrefix+"late", 1)))))

	require.Regexp(t, `(?s)early +stopped.*late +blocked.*late is blocked: .*its stream is gone.*bridge store repair`, s.run("consumers", "list"))
	require.Regexp(t, `"name":"late","status":"blocked","problem":"[^"]*its stream is gone.*"missed":0`, s.run("consumers", "list", "--json"))
	s.run("consumers", "remove", "late")
	require.NotContains(t, s.run("consumers", "list"), "late ")
}
