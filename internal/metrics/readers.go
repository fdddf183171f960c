package metrics

import (
	"context"
	"time"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/stream"
)

// A figure that cannot be read is left out: a 0 or an old value would silence
// an alert that should fire.

func (b Bridge) readReady(ctx context.Context, out samples) {
	out.gauge("bridge_ready", flag(b.Ready(ctx) == nil), "1 if an event could be stored now, as /readyz says.")
}

func (s samples) read(part string, err error) bool {
	s.of("part", part).gauge("bridge_scrape_ok", flag(err == nil), "0 if this part's figures could not be read from NATS, and are missing.")
	return err == nil
}

func (b Bridge) readStore(ctx context.Context, out samples) {
	if disk, embedded := b.Store.Disk(); embedded {
		out.gauge("bridge_disk_free_bytes", float64(disk.Free), "Free space on the disk of data_dir.")
		out.gauge("bridge_disk_floor_bytes", float64(disk.Floor), "Free space below which new events are refused.")
	}
	if info, err := b.Store.Info(ctx); out.read("store", err) {
		out.gauge("bridge_store_events", float64(info.State.Msgs), "Events stored.")
		out.gauge("bridge_store_bytes", float64(info.State.Bytes), "Size of one copy of the stored events.")
		if limit := info.Config.MaxBytes; limit > 0 {
			out.gauge("bridge_store_limit_bytes", float64(limit), "Size at which new events are refused.")
		}
	}
	if quarantine, err := b.Store.JetStream().Stream(ctx, b.Store.Names().Stream(stream.QuarantineName)); out.read("quarantine", err) {
		out.gauge("bridge_quarantine_requests", float64(quarantine.CachedInfo().State.Msgs), "Requests in quarantine.")
	}
}

func (b Bridge) readLedger(ctx context.Context, out samples) {
	if state, err := b.Store.Ledger().Read(ctx); out.read("ledger", err) {
		out.gauge("bridge_store_lost_events", float64(state.Events.Lost().Count()), "Events that are missing, and not pruned, recovered or accepted.")
		out.gauge("bridge_quarantine_lost_requests", float64(state.Quarantine.Lost().Count()), "Quarantined requests that are missing, and not dropped, recovered or accepted.")
		out.gauge("bridge_store_short_replicas", float64(state.ShortReplicas()), "Replicas of streams that lack messages which others have.")
	}
}

// readConsumers asks the store, so it covers consumers in other programs too.
func (b Bridge) readConsumers(ctx context.Context, out samples) {
	list, err := consumers.List(ctx, b.Store.Store)
	if !out.read("consumers", err) {
		return
	}
	for _, c := range list {
		var waited time.Duration
		if !c.OldestWaiting.IsZero() {
			waited = max(time.Since(c.OldestWaiting), 0)
		}
		out := out.of("consumer", c.Name)
		out.gauge("bridge_consumer_running", flag(c.Running), "1 if a copy of the consumer is up, paused or not.")
		out.gauge("bridge_consumer_paused", flag(c.Paused), "1 if an operator has paused the consumer.")
		out.gauge("bridge_consumer_blocked", flag(c.Problem != ""), "1 if the consumer cannot run, as its state is damaged or NATS refuses it.")
		out.gauge("bridge_consumer_missed_events", float64(c.Missed), "Lost events that the consumer had not finished.")
		out.gauge("bridge_consumer_lag_events", float64(c.Lag), "Events that the consumer has not finished.")
		out.gauge("bridge_consumer_oldest_waiting_seconds", waited.Seconds(), "Time since the oldest unfinished event was received, or 0.")
		out.gauge("bridge_consumer_retrying_events", float64(c.Retrying), "Events that have failed and will be tried again.")
		out.gauge("bridge_consumer_dead_letters", float64(c.Dead), "Dead letters that wait for an operator.")
		out.counter("bridge_consumer_attempts_total", c.Handled+c.Failed, "Attempts that have ended, in success or failure.")
		out.counter("bridge_consumer_failures_total", c.Failed, "Attempts that failed.")
		out.counter("bridge_consumer_stale_drops_total", c.Stale, "Events dropped because a later one had been handed over.")
		out.counter("bridge_consumer_repeat_drops_total", c.Repeats, "Events dropped because their identity or sequence had been applied.")
	}
}

func (b Bridge) readKeys(_ context.Context, out samples) {
	for _, source := range b.Sources() {
		status, fetched := source.KeyStatus()
		if !fetched {
			continue
		}
		out := out.of("source", source.Name())
		out.gauge("bridge_keys", float64(status.Keys), "Keys in use from the sender's JWKS.")
		out.gauge("bridge_key_fetch_ok", flag(status.LastError == nil && !status.LastSuccess.IsZero()), "1 if the last fetch of the sender's keys succeeded.")
		out.gauge("bridge_key_fetch_success_timestamp_seconds", timestamp(status.LastSuccess), "When the sender's keys were last fetched, or 0.")
		out.counter("bridge_key_fetch_failures_total", status.Failures, "Fetches of the sender's keys that failed.")
	}
}

func (b Bridge) readCertificates(_ context.Context, out samples) {
	for name, expiry := range b.Expiries() {
		out.of("name", name).gauge("bridge_certificate_expiry_timestamp_seconds", timestamp(expiry), "When the certificate in use ends, or 0 if there is none yet.")
	}
}
