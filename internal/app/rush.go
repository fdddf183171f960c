package app

import (
	"context"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/ingress"
)

const (
	rushWindow = 100 * time.Millisecond
	// rushPerCore is how many requests in progress, on average, make a rush.
	rushPerCore = 16
	// rushPercent is how busy the machine's cores must be as well. Receiving at
	// its limit leaves them idle for part of each sync.
	rushPercent = 50
	// rushDelay goes before each delivery during a rush. It costs a sink that
	// does real work little, and keeps a quick one from taking the cores.
	rushDelay = 10 * time.Millisecond
)

// rush notices when senders are queueing for the cores, so that the sinks in this
// process can give way: a sender has a deadline, and a stored event can wait.
// Senders that wait for anything else, such as a slow disk, would gain nothing.
type rush struct {
	// coresBusy returns the percentage of time in use since its last call.
	coresBusy func() float64

	mu sync.Mutex
	// busy is the time spent on requests that ended since start.
	start time.Time
	busy  time.Duration
	until time.Time
}

// coresBusy takes a machine that cannot be asked for idle.
func coresBusy() float64 {
	percents, err := cpu.Percent(0, false)
	if err != nil || len(percents) == 0 {
		return 0
	}
	return percents[0]
}

// observe counts only accepted requests, so that a stranger cannot slow the sinks.
func (r *rush) observe(report ingress.Report) {
	if report.Status != http.StatusOK {
		return
	}
	now := report.Arrived.Add(report.Duration)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.busy += min(report.Duration, rushWindow)
	if elapsed := now.Sub(r.start); elapsed >= rushWindow {
		if int(r.busy/elapsed) >= rushPerCore*runtime.GOMAXPROCS(0) && r.coresBusy() >= rushPercent {
			r.until = now.Add(2 * rushWindow)
		}
		r.start, r.busy = now, 0
	}
}

func (r *rush) on(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return now.Before(r.until)
}

// giveWay returns a handler that is held back during a rush.
func (r *rush) giveWay(handle consumers.Handler) consumers.Handler {
	return func(ctx context.Context, d *consumers.Delivery) error {
		if r.on(time.Now()) {
			time.Sleep(rushDelay)
		}
		return handle(ctx, d)
	}
}
