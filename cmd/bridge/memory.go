package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// memoryGoal leaves room below 1 GiB for the program's code and the collector's lag.
const memoryGoal = 880 << 20

// boundMemory keeps the process near memoryGoal until ctx ends, unless its live
// data needs more or the operator has tuned the collector.
//
// NATS's spent block buffers count as live for a few cycles, so a heap that may
// double each cycle grows to several times what it needs. A fixed limit would
// stop that too, but would keep the collector running once a store outgrew it.
func boundMemory(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for tick := time.Tick(200 * time.Millisecond); ; {
		metrics.Read(live)
		debug.SetMemoryLimit(memoryLimit(int64(live[0].Value.Uint64())))
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}

func memoryLimit(live int64) int64 { return max(memoryGoal, live+live/3) }
