//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/bridge/bridge/tests/faults/history"
	"github.com/bridge/bridge/tests/rig"
)

// metricDelay is how long the metric may trail `store check`.
const metricDelay = 10 * time.Second

// operator runs a command as an operator would, and logs it. The exit status 1 is
// an answer, which the caller has to judge.
func (w *world) operator(ctx context.Context, args ...string) (output []byte, succeeded bool, err error) {
	log, err := os.OpenFile(filepath.Join(w.dir, "operator.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, false, err
	}
	defer log.Close()
	fmt.Fprintln(log, time.Now().Format("15:04:05.000"), "$ bridge", args)
	var out bytes.Buffer
	cmd := exec.CommandContext(ctx, w.bridge, append(args, "--config", w.configFile(w.bridges[0].name))...)
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&out, log), log
	if err = cmd.Run(); cmd.ProcessState.ExitCode() == 1 {
		return out.Bytes(), false, nil
	}
	return out.Bytes(), err == nil, err
}

// insist runs a command until it succeeds.
func (w *world) insist(ctx context.Context, args ...string) error {
	return await(ctx, func(ctx context.Context) (uint64, error) {
		_, succeeded, err := w.operator(ctx, args...)
		if !succeeded {
			return 0, errors.Join(fmt.Errorf("bridge %v fails; see operator.log", args), err)
		}
		return 0, nil
	})
}

// finding is a line of `bridge store check --json`.
type finding struct {
	Kind, Consumer, Server, Detail string
	From, To                       uint64
	Count                          int
}

// checkStore returns an error if the check could not finish, or if a server is
// still catching up.
func (w *world) checkStore(ctx context.Context) (a history.Audit, err error) {
	a.At = time.Now()
	output, whole, err := w.operator(ctx, "store", "check", "--json")
	if err == nil && whole != (len(output) == 0) {
		err = fmt.Errorf("store check lists %q, and its success is %t; see operator.log", output, whole)
	}
	for line := range bytes.Lines(output) {
		var f finding
		switch err = errors.Join(err, json.Unmarshal(line, &f)); {
		case f.Kind == "events":
			a.Named = append(a.Named, history.Range{From: f.From, To: f.To, Count: f.Count})
		case f.Kind == "replica" && f.Count == 0:
			err = errors.Join(err, errors.New(f.Detail))
		default:
			a.Parts = append(a.Parts, cmp.Or(f.Server, f.Consumer, f.Kind))
		}
	}
	return a, err
}

// audit asks the bridge what is lost, and finds out which of the given events are.
func (w *world) audit(ctx context.Context, before []history.Stored) (a history.Audit, err error) {
	err = await(ctx, func(ctx context.Context) (_ uint64, err error) {
		a, err = w.checkStore(ctx)
		return 0, err
	})
	if err != nil {
		return a, err
	}
	named := 0
	for _, r := range a.Named {
		named += r.Count
	}
	a.Counted, err = w.awaitMetric(ctx, named)
	if err != nil || before == nil {
		return a, err
	}

	now, err := w.readStream(ctx)
	if err != nil {
		return a, err
	}
	ids := map[string]bool{}
	for _, e := range now {
		ids[e.ID] = true
	}
	a.Missing = history.Missing(before, now)
	for _, e := range a.Missing {
		if ids[e.ID] {
			a.Resent = append(a.Resent, e.ID)
		}
	}
	return a, nil
}

// auditMetric is the cheap audit after each round, when nothing may count as lost.
func (w *world) auditMetric(ctx context.Context) error {
	counted, err := w.awaitMetric(ctx, 0)
	w.audits = append(w.audits, history.Audit{At: time.Now(), Counted: counted})
	return err
}

// awaitMetric returns the count of lost events once it is as expected, or as it
// is after [metricDelay].
func (w *world) awaitMetric(ctx context.Context, expected int) (int, error) {
	for deadline := time.Now().Add(metricDelay); ; time.Sleep(watchInterval) {
		if count, err := w.lostEvents(ctx); err != nil || count == expected || time.Now().After(deadline) {
			return count, err
		}
	}
}

var lostEventsLine = regexp.MustCompile(`(?m)^bridge_store_lost_events (\S+)$`)

// lostEvents returns the first bridge's metric.
func (w *world) lostEvents(ctx context.Context) (count int, err error) {
	client := http.Client{Timeout: 5 * requestTimeout}
	err = rig.Until(ctx, func() error {
		response, err := client.Get("http://" + w.admins[0] + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		match := lostEventsLine.FindSubmatch(text)
		if match == nil {
			return errors.Join(errors.New("there is no metric bridge_store_lost_events"), err)
		}
		value, err := strconv.ParseFloat(string(match[1]), 64)
		count = int(value)
		return err
	})
	return count, err
}
