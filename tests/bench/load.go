package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"
)

// load is a closed loop: each connection sends its next request when the last
// is answered. Requests are signed beforehand, as the cores are shared.
type load struct {
	requests    [][]byte
	connections int
	limit       time.Duration // stop then, even if requests are left
}

// measurement is what a load saw.
type measurement struct {
	sent, duplicates int
	rate             float64 // per second
	p50, p99         time.Duration
	memory           int64
}

func (m measurement) String() string {
	return fmt.Sprintf("%6.0f/s p50 %5.1f ms p99 %5.1f ms %4d MiB", m.rate, m.p50.Seconds()*1e3, m.p99.Seconds()*1e3, m.memory>>20)
}

// run fails on any answer but 200.
func (l load) run(ctx context.Context, address string) (measurement, error) {
	conns := make([]net.Conn, l.connections)
	for i := range conns {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return measurement{}, err
		}
		defer conn.Close()
		conns[i] = conn
	}

	var next, duplicates atomic.Int64
	latencies := make([]time.Duration, len(l.requests))
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for _, conn := range conns {
		group.Go(func() error {
			replies := bufio.NewReader(conn)
			var response fasthttp.Response
			for sent := time.Now(); sent.Sub(start) < l.limit && ctx.Err() == nil; sent = time.Now() {
				i := int(next.Add(1)) - 1
				if i >= len(l.requests) {
					break
				}
				if err := exchange(conn, replies, l.requests[i], &response); err != nil {
					return err
				}
				latencies[i] = time.Since(sent)
				if bytes.Contains(response.Body(), []byte("DUPLICATE")) {
					duplicates.Add(1)
				}
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return measurement{}, err
	}
	elapsed := time.Since(start)
	latencies = latencies[:min(int(next.Load()), len(latencies))]
	slices.Sort(latencies)
	sent := len(latencies)
	return measurement{
		sent: sent, duplicates: int(duplicates.Load()), rate: float64(sent) / elapsed.Seconds(),
		p50: latencies[sent/2], p99: latencies[sent*99/100],
	}, nil
}

func exchange(conn net.Conn, replies *bufio.Reader, request []byte, response *fasthttp.Response) error {
	if _, err := conn.Write(request); err != nil {
		return err
	}
	if err := response.Read(replies); err != nil {
		return err
	}
	if response.StatusCode() != fasthttp.StatusOK {
		return fmt.Errorf("answered %d %s", response.StatusCode(), response.Body())
	}
	return nil
}
