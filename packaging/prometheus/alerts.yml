# Alerts for a bridge that Prometheus scrapes as the job "bridge".
# docs/operations.md says what to do about each.
groups:
  - name: bridge-receiving
    rules:
      - alert: BridgeDown
        expr: up{job="bridge"} == 0 or absent(up{job="bridge"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The bridge does not answer Prometheus

      - alert: BridgeNotReady
        expr: bridge_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The bridge cannot store events

      - alert: BridgeRequestsFailing
        expr: sum without (result) (increase(bridge_requests_total{source!="", result=~"FAILED|BUSY"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Requests to {{ $labels.source }} keep being told to retry

      - alert: BridgeRequestsRefused
        expr: increase(bridge_requests_total{source!="", result=~"INVALID_SIGNATURE|STALE_TIMESTAMP|TOO_LARGE"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A request to {{ $labels.source }} was refused as {{ $labels.result }}

      - alert: BridgeQuarantined
        expr: bridge_quarantine_requests > 0
        labels: {severity: warning}
        annotations:
          summary: Verified requests wait in quarantine

      - alert: BridgeSlow
        expr: histogram_quantile(0.99, rate(bridge_request_duration_seconds_bucket{source!=""}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Answers to {{ $labels.source }} take over a second

      - alert: BridgeKeysFailing
        expr: bridge_key_fetch_ok == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The keys of {{ $labels.source }} cannot be fetched

      - alert: BridgeCertificateExpiring
        expr: bridge_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The certificate {{ $labels.name }} is missing or ends within a week

      - alert: BridgeConfigNotApplied
        expr: bridge_config_reload_ok == 0 or bridge_config_restart_needed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The running config is not the one in the file

  - name: bridge-store
    rules:
      - alert: BridgeEventsLost
        expr: max without (instance) (bridge_store_lost_events + bridge_quarantine_lost_requests) > 0
        labels: {severity: critical}
        annotations:
          summary: The store has lost webhooks that it had acknowledged

      - alert: BridgeReplicaShort
        expr: max without (instance) (bridge_store_short_replicas) > 0
        labels: {severity: critical}
        annotations:
          summary: A NATS server lacks messages that the others have

      - alert: BridgeStoreFilling
        expr: bridge_store_bytes / bridge_store_limit_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The stream is over 80% of max_bytes

      - alert: BridgeDiskFilling
        expr: >-
          bridge_disk_free_bytes < 2 * bridge_disk_floor_bytes
          or predict_linear(bridge_disk_free_bytes[6h], 2 * 86400) < bridge_disk_floor_bytes
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The disk is near the point where events are refused

      - alert: BridgeFiguresMissing
        expr: bridge_scrape_ok == 0 and ignoring (part) bridge_ready == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.part }} figures cannot be read, so their alerts are silent

  # Every bridge on one NATS reports the same consumers, so each rule folds them into one.
  - name: bridge-consumers
    rules:
      - alert: BridgeConsumerStopped
        expr: max without (instance) (bridge_consumer_running + bridge_consumer_paused) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Nothing runs the consumer {{ $labels.consumer }}

      - alert: BridgeConsumerBlocked
        expr: max without (instance) (bridge_consumer_blocked) > 0
        labels: {severity: critical}
        annotations:
          summary: The consumer {{ $labels.consumer }} cannot run

      - alert: BridgeConsumerBehind
        expr: max without (instance) (bridge_consumer_oldest_waiting_seconds) > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An event has waited over 15 minutes for {{ $labels.consumer }}

      - alert: BridgeDeadLetters
        expr: max without (instance) (bridge_consumer_dead_letters) > 0
        labels: {severity: critical}
        annotations:
          summary: The consumer {{ $labels.consumer }} has given up on events
