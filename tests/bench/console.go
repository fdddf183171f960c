package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/lookup"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

const consoleToken = "the-token-of-the-benchmarks"

// probe is one thing that an operator asks about an event, and what the answer
// must contain.
type probe struct {
	name string
	ask  func(e event.Event) (answer []byte, want string, err error)
}

// lookUps times `bridge events` beside a running bridge, process start included.
func (s *scale) lookUps(ctx context.Context, l *lab) (string, error) {
	bridge, err := s.large.serveIndexed(ctx)
	if err != nil {
		return "", err
	}
	defer bridge.close()
	events := func(flag string, value func(event.Event) string) probe {
		return probe{flag, func(e event.Event) ([]byte, string, error) {
			cmd := exec.CommandContext(ctx, s.large.program, "events", "--json", flag, value(e))
			cmd.Dir = s.large.dir
			output, err := cmd.Output()
			return output, fmt.Sprintf(`{"offset":%d,`, e.Offset), err
		}}
	}
	return slowest(ctx, l, bridge.store,
		events("--id", func(e event.Event) string { return e.ID }),
		events("--resource", func(e event.Event) string { return e.ResourceID }))
}

// pages times the console with three consumers that have read every event, and
// whose dead letters are spread over the whole store.
func (s *scale) pages(ctx context.Context, l *lab) (_ string, err error) {
	bridge, err := s.large.serveIndexed(ctx)
	if err != nil {
		return "", err
	}
	defer bridge.close()
	var name string
	for _, name = range []string{"first", "second", "third"} {
		remove, consumeErr := bridge.consumeAll(ctx, name)
		if consumeErr != nil {
			return "", consumeErr
		}
		defer func() { err = errors.Join(err, remove()) }()
	}

	// In path and want, these stand for the event's fields.
	page := func(name, path, want string) probe {
		return probe{name, func(e event.Event) ([]byte, string, error) {
			fields := strings.NewReplacer("OFFSET", fmt.Sprint(e.Offset), "ID", e.ID, "RESOURCE", e.ResourceID,
				"SOURCE", e.Source, "TIME", e.ReceivedAt.Add(1).UTC().Format(time.RFC3339Nano))
			body, err := getPage(ctx, "http://"+bridge.Admin+fields.Replace(path))
			return body, fields.Replace(want), err
		}}
	}
	const row = `href="/events/OFFSET"`
	times, err := slowest(ctx, l, bridge.store,
		page("overview", "/", "Events stored"),
		page("events", "/events", "Older"),
		page("by id", "/events?q=ID", row),
		page("by resource", "/events?q=RESOURCE", row),
		page("by time", "/events?source=SOURCE&until=TIME", "Older"),
		page("no match", "/events?type=none.*", "No stored event matches"),
		page("event", "/events/OFFSET", "The handler succeeded"),
		page("timeline", "/resource?source=SOURCE&type=transfer&id=RESOURCE", row),
		page("consumer", "/consumers/"+name, "Replay"),
		page("dead letters", "/dead", "Later"),
		page("quarantine", "/quarantine", "Nothing in quarantine"),
		page("refused", "/refused", "Nothing refused"))
	return fmt.Sprintf("%s (serve %d MiB)", times, bridge.PeakMemory()>>20), err
}

func getPage(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+consoleToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// slowest reports the worst time of each probe, over events in different parts
// of the store.
func slowest(ctx context.Context, l *lab, store *stream.Store, probes ...probe) (string, error) {
	worst, texts := make([]time.Duration, len(probes)), make([]string, len(probes))
	for round := range l.rounds {
		e, err := store.Event(ctx, uint64(largeStore*round/l.rounds+1234))
		if err != nil {
			return "", err
		}
		for i, p := range probes {
			start := time.Now()
			answer, want, err := p.ask(e)
			worst[i] = max(worst[i], time.Since(start))
			if err != nil || !bytes.Contains(answer, []byte(want)) {
				return "", errors.Join(err, fmt.Errorf("%s: the answer lacks %q:\n%s", p.name, want, answer))
			}
			texts[i] = fmt.Sprintf("%s %d", p.name, worst[i].Milliseconds())
		}
	}
	return fmt.Sprintf("%d ms at worst  %s", slices.Max(worst).Milliseconds(), strings.Join(texts, ", ")), nil
}

// serveIndexed serves the store and waits for what a kill left out of its index.
func (s *filledStore) serveIndexed(ctx context.Context) (served, error) {
	receiver, err := s.serve(ctx, "")
	if err != nil {
		return served{}, err
	}
	store, err := stream.DialDir(ctx, filepath.Join(s.dir, "bridge-data"))
	if err == nil {
		err = lookup.NewIndexer(store).Update(ctx)
	}
	if err != nil {
		receiver.Kill()
	}
	return served{receiver, store, s.sender.name}, err
}

// consumeAll runs a consumer that gives up 33 events, evenly spread, and returns once
// it has caught up.
func (s served) consumeAll(ctx context.Context, name string) (remove func() error, err error) {
	running, stop := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		config := consumers.Config{Name: name, Sources: []string{s.source}, Concurrency: 128}
		ended <- consumers.Run(running, s.store, config, func(_ context.Context, d *consumers.Delivery) error {
			if d.Offset%(largeStore/33) == 0 {
				return consumers.Permanent(errors.New("given up"))
			}
			return nil
		})
	}()
	var consumer *consumers.Consumer
	for status := (consumers.Status{}); err == nil && (status.Position < largeStore || status.Lag > 0); {
		before := status
		err = rig.Until(ctx, func() (err error) {
			time.Sleep(100 * time.Millisecond)
			if consumer, err = consumers.Open(ctx, s.store, name); err == nil {
				status, err = consumer.Status(ctx)
			}
			if err == nil && status.Handled == before.Handled && status.Lag == before.Lag {
				err = fmt.Errorf("consumer %s is stuck at %+v", name, status)
			}
			return err
		})
	}
	if err != nil {
		stop()
	}
	return func() error {
		stop()
		return cmp.Or(<-ended, consumer.Remove(ctx))
	}, err
}
