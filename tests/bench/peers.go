package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/bridge/bridge/tests/rig"
)

var chartFile = flag.String("chart", "", "draw the last bento/hmac row into this SVG file")

func peerBenchmarks() []benchmark {
	return []benchmark{
		{"bento/hmac/128", ingest{sixMM, 1 << 10, 128, 0}.againstBento},
		{"bento/hmac/512", ingest{sixMM, 1 << 10, 512, 0}.againstBento},
		{"bento/http-sink", forward},
		{"external/hmac/128", ingest{sixMM, 1 << 10, 128, 0}.external(1)},
		{"cluster/hmac/16", ingest{sixMM, 1 << 10, 16, 0}.external(3)},
		{"cluster/hmac/128", ingest{sixMM, 1 << 10, 128, 0}.external(3)},
	}
}

// onNATS gives a contender new external servers for each round.
func (l *lab) onNATS(opts rig.NATSOptions, on func(url string) contender) contender {
	var servers *rig.NATS
	return contender{
		name: on("").name,
		start: func(ctx context.Context, dir string) (*rig.Receiver, error) {
			var err error
			if servers, err = l.startNATS(ctx, dir, opts); err != nil {
				return nil, err
			}
			receiver, err := on(servers.URL()).start(ctx, dir)
			if err != nil {
				servers.Kill()
			}
			return receiver, err
		},
		stop: func() { servers.Kill() },
	}
}

func (l *lab) startNATS(ctx context.Context, dir string, opts rig.NATSOptions) (*rig.NATS, error) {
	program, err := l.program(rig.NATSPackage)
	if err != nil {
		return nil, err
	}
	return rig.StartNATS(ctx, program, dir, opts)
}

// external compares the bridge with the plain receiver on syncing servers in other processes.
func (b ingest) external(nodes int) func(context.Context, *lab) (string, error) {
	return func(ctx context.Context, l *lab) (string, error) {
		sender, opts := b.sender(l), rig.NATSOptions{Nodes: nodes}
		bridge := func(url string) contender { return l.bridgeOn(url, sender, "") }
		return b.versus(ctx, l, sender, l.onNATS(opts, bridge), l.onNATS(opts, l.plainOn))
	}
}

func (b ingest) againstBento(ctx context.Context, l *lab) (string, error) {
	if !haveBento() {
		return noBento, nil
	}
	sender := b.sender(l)
	m, err := b.compare(ctx, l, sender,
		l.bridge(sender), l.plain(), l.bento("bento", rig.NATSOptions{}), l.bento("unsynced", rig.NATSOptions{NoSync: true}))
	if err != nil {
		return "", err
	}
	if *chartFile != "" {
		err = writeChart(*chartFile, fmt.Sprintf("Signed 1 KiB webhooks stored per second, %d connections", b.connections),
			[]bar{{"bridge", m[0].rate}, {"Bento, without fsync", m[3].rate}, {"net/http and one publish", m[1].rate}, {"Bento", m[2].rate}})
	}
	return fmt.Sprintf("%5.2fx the faster peer, %.2fx Bento without fsync  bridge %.0f/s | plain %.0f/s | Bento %.0f/s | without fsync %.0f/s",
		m[0].rate/max(m[1].rate, m[2].rate), m[0].rate/m[3].rate, m[0].rate, m[1].rate, m[2].rate, m[3].rate), err
}

const (
	forwardEvents = 60_000
	// forwardWorkers is Bento's default, which the bridge is given too.
	forwardWorkers = 64
)

// forward has the bridge and Bento each post one stream, on one syncing server,
// to an endpoint that answers at once.
func forward(ctx context.Context, l *lab) (string, error) {
	if !haveBento() {
		return noBento, nil
	}
	dir, err := os.MkdirTemp(l.dir, "forward")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	server, err := l.startNATS(ctx, dir, rig.NATSOptions{})
	if err != nil {
		return "", err
	}
	defer server.Kill()
	sender := confirmo(l)
	if err := fill(ctx, dir, l.bridgeOn(server.URL(), sender, ""), sender); err != nil {
		return "", err
	}

	var ours, theirs []float64
	for round := range l.rounds {
		rate, err := drain(ctx, func(url string) (*rig.Receiver, error) {
			consumer := fmt.Sprintf("consumers: {c%d: {sources: [%s], mode: every, concurrency: %d, http: {url: %q}}}", round, sender.name, forwardWorkers, url)
			return l.bridgeOn(server.URL(), sender, consumer).start(ctx, dir)
		})
		if ours = append(ours, rate); err != nil {
			return "", err
		}
		rate, err = drain(ctx, func(url string) (*rig.Receiver, error) {
			return startBento(ctx, dir, fmt.Sprintf(bentoForwarder, server.URL(), fmt.Sprint("bento", round), url, forwardWorkers))
		})
		if theirs = append(theirs, rate); err != nil {
			return "", err
		}
	}
	return ratio(ours, theirs, "Bento"), nil
}

func fill(ctx context.Context, dir string, c contender, sender sender) error {
	receiver, err := c.start(ctx, dir)
	if err != nil {
		return err
	}
	defer receiver.Kill()
	work := load{requests: make([][]byte, forwardEvents), connections: 128, limit: time.Hour}
	for i := range work.requests {
		work.requests[i] = sender.request(i, 1<<10)
	}
	_, err = work.run(ctx, receiver.Listen)
	return err
}

// drain returns the posts per second that a forwarder makes, from its first to its last.
func drain(ctx context.Context, start func(url string) (*rig.Receiver, error)) (float64, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	var posts atomic.Int64
	marks := make(chan time.Time, 2)
	go fasthttp.Serve(listener, func(*fasthttp.RequestCtx) { //nolint:errcheck // it ends with the listener
		if n := posts.Add(1); n == 1 || n == forwardEvents {
			marks <- time.Now()
		}
	})
	forwarder, err := start("http://" + listener.Addr().String())
	if err != nil {
		return 0, err
	}
	defer forwarder.Kill()
	err = rig.Until(ctx, func() error {
		if len(marks) < 2 {
			return fmt.Errorf("only %d of %d posts came", posts.Load(), forwardEvents)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	first, last := <-marks, <-marks
	return forwardEvents / last.Sub(first).Seconds(), nil
}
