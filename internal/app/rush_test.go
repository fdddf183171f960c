package app

import (
	"context"
	"net/http"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/ingress"
)

func TestSinksGiveWayOnlyWhileSendersQueueForTheCores(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		percent := 100.0
		r := rush{coresBusy: func() float64 { return percent }}
		handle := r.giveWay(func(context.Context, *consumers.Delivery) error { return nil })
		delayAfter := func(status, inProgress int) time.Duration {
			for range 50 {
				arrived := time.Now()
				time.Sleep(10 * time.Millisecond)
				for range inProgress {
					r.observe(ingress.Report{Status: status, Arrived: arrived, Duration: time.Since(arrived)})
				}
			}
			began := time.Now()
			require.NoError(t, handle(t.Context(), nil))
			return time.Since(began)
		}
		limit := rushPerCore * runtime.GOMAXPROCS(0)
		require.Zero(t, delayAfter(http.StatusOK, limit/2))
		require.Zero(t, delayAfter(http.StatusUnauthorized, 2*limit))
		require.Equal(t, rushDelay, delayAfter(http.StatusOK, 2*limit))
		require.Zero(t, delayAfter(http.StatusOK, 0))
		percent = 30
		require.Zero(t, delayAfter(http.StatusOK, 2*limit), "they wait for something else")
	})
}
