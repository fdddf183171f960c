package offsets_test

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bridge/bridge/internal/offsets"
)

func TestSetsActAsListsDo(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		list := rapid.SliceOf(rapid.Uint64Range(1, 40))
		a, b := list.Draw(t, "a"), list.Draw(t, "b")
		where := func(keep func(inA, inB bool) bool) (kept []uint64) {
			for offset := range uint64(42) {
				if keep(slices.Contains(a, offset), slices.Contains(b, offset)) {
					kept = append(kept, offset)
				}
			}
			return kept
		}
		same := func(want []uint64, got offsets.Set) {
			require.Equal(t, want, slices.Collect(got.All()))
			require.Equal(t, offsets.Of(want...), got, "runs neither touch nor overlap")
			require.Len(t, want, int(got.Count()))
		}
		setA, setB := offsets.Of(a...), offsets.Of(b...)
		same(where(func(a, b bool) bool { return a || b }), setA.Union(setB))
		same(where(func(a, b bool) bool { return a && b }), setA.Intersect(setB))
		same(where(func(a, b bool) bool { return a && !b }), setA.Without(setB))
		all := where(func(a, _ bool) bool { return a })
		same(all, setA)
		same(append([]uint64(nil), all[:min(len(all), len(b))]...), setA.Head(uint64(len(b))))
		for offset := range uint64(42) {
			require.Equal(t, slices.Contains(a, offset), setA.Has(offset))
		}

		text, err := json.Marshal(setA)
		require.NoError(t, err)
		var read offsets.Set
		require.NoError(t, json.Unmarshal(text, &read))
		same(all, read)
	})
}

func TestSetsReachTheHighestOffset(t *testing.T) {
	t.Parallel()
	all := offsets.Between(0, math.MaxUint64)
	require.Empty(t, offsets.Of(1, 7, math.MaxUint64).Without(all))
	require.Equal(t, all, all.Union(offsets.Of(math.MaxUint64)))
	require.Equal(t, "offsets 1 to 3, 5, 7, 9, 11, and more up to 15", offsets.Of(1, 2, 3, 5, 7, 9, 11, 13, 15).Describe())
}

func FuzzUnmarshal(f *testing.F) {
	for _, seed := range []string{`[[1,3],[4,9]]`, `[[5,1]]`, `[[0,1]]`, `[[3,4],[1,2]]`, `[[1,18446744073709551615]]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var s offsets.Set
		if json.Unmarshal(text, &s) == nil {
			require.Equal(t, s, s.Union(s))
			require.Empty(t, s.Without(s))
		}
	})
}
