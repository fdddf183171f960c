package storage

import (
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestNoRateOfWritingOutrunsTheGuard(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const floor = 1000
		free := rapid.Int64Range(floor, 10*floor).Draw(t, "free")
		g := &guard{log: zerolog.Nop(), measure: func() (Disk, error) { return Disk{Free: free, Floor: floor}, nil }}
		g.update()
		var writing []int64
		t.Repeat(map[string]func(*rapid.T){
			"admit": func(t *rapid.T) {
				size := rapid.Int64Range(1, 3*floor).Draw(t, "size")
				err := g.admit(size)
				if err == nil {
					writing = append(writing, size)
				} else if len(writing) == 0 {
					require.Less(t, free-size, int64(floor), "a write that fits is refused")
				}
			},
			"write": func(*rapid.T) {
				if len(writing) > 0 {
					free -= writing[0]
					g.done(writing[0])
					writing = writing[1:]
				}
			},
			"tick": func(*rapid.T) { _, _ = g.check() },
			"":     func(t *rapid.T) { require.GreaterOrEqual(t, free, int64(floor/2)) },
		})
	})
}

func TestGuardSaysOnceWhenItStartsAndEnds(t *testing.T) {
	var log strings.Builder
	var free int64
	g := &guard{log: zerolog.New(&log), measure: func() (Disk, error) { return Disk{Free: free, Floor: 800}, nil }}
	for _, step := range []struct {
		free  int64
		full  bool
		lines int
	}{{800, false, 0}, {799, true, 1}, {0, true, 1}, {899, true, 1}, {900, false, 2}, {800, false, 2}} {
		free = step.free
		_, err := g.check()
		require.Equal(t, step.full, err != nil, "%+v", step)
		require.Equal(t, step.lines, strings.Count(log.String(), "\n"), "%+v", step)
		if err := g.admit(1); step.full {
			require.ErrorIs(t, err, ErrDiskFull)
		} else {
			require.NoError(t, err)
			g.done(1)
		}
	}
}
