package journal

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/streamtest"
)

func TestACommitFitsTheServersBatchAndPayloadLimits(t *testing.T) {
	t.Parallel()
	external := streamtest.NewExternal(t, "max_payload: 16KB\njetstream {store_dir: $DIR, limits {batch {max_msgs: 5}}}")
	j := create(t, streamtest.Connect(t, external.Address()), "small")
	_, w, err := j.Load(t.Context(), unused)
	require.NoError(t, err)
	var rows Rows
	want := map[Key]string{}
	for n := range byte(200) {
		want[Key{n}] = strings.Repeat("x", 1000)
		rows = rows.Append(0, Key{n}, []byte(want[Key{n}]))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	require.NoError(t, w.Commit(ctx, json.RawMessage("1"), rows))
	state, _ := load(t, j)
	require.Equal(t, want, contents(state))
}
