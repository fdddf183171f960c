# Run with `promtool test rules`. Samples are a minute apart.
rule_files: [alerts.yml]

tests:
  - name: a bridge that stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="bridge"}', values: 1 1 0x9}
      - {series: 'up{job="other"}', values: 0x10}
    alert_rule_test:
      - {alertname: BridgeDown, eval_time: 3m}
      - alertname: BridgeDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: bridge}
            exp_annotations: {summary: The bridge does not answer Prometheus}

  - name: no bridge is scraped at all
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x10}
    alert_rule_test:
      - alertname: BridgeDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: bridge}
            exp_annotations: {summary: The bridge does not answer Prometheus}

  - name: a short outage of the store, then a long one
    interval: 1m
    input_series:
      - {series: 'bridge_ready', values: 1 0 1 0x20}
      - {series: 'bridge_scrape_ok{part="store"}', values: 1 0 1 0x20}
    alert_rule_test:
      - {alertname: BridgeNotReady, eval_time: 2m}
      - alertname: BridgeNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The bridge cannot store events}
      - {alertname: BridgeFiguresMissing, eval_time: 20m}

  - name: lasting failures count, and a blip or a stranger's broken request does not
    interval: 1m
    input_series:
      - {series: 'bridge_requests_total{source="a", result="FAILED"}', values: 0+1x20}
      - {series: 'bridge_requests_total{source="b", result="BUSY"}', values: 0 0 9x18}
      - {series: 'bridge_requests_total{source="", result="FAILED"}', values: 0+9x20}
    alert_rule_test:
      - alertname: BridgeRequestsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, source: a}
            exp_annotations: {summary: Requests to a keep being told to retry}

  - name: one refusal is enough, and passes
    interval: 1m
    input_series:
      - {series: 'bridge_requests_total{source="a", result="INVALID_SIGNATURE"}', values: 0 0 1x30}
      - {series: 'bridge_requests_total{source="", result="TOO_LARGE"}', values: 0+9x30}
      - {series: 'bridge_requests_total{source="a", result="RECEIVED"}', values: 0+9x30}
    alert_rule_test:
      - alertname: BridgeRequestsRefused
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, source: a, result: INVALID_SIGNATURE}
            exp_annotations: {summary: A request to a was refused as INVALID_SIGNATURE}
      - {alertname: BridgeRequestsRefused, eval_time: 25m}

  - name: quarantine, until it is emptied
    interval: 1m
    input_series:
      - {series: 'bridge_quarantine_requests', values: 0 1 0}
    alert_rule_test:
      - alertname: BridgeQuarantined
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Verified requests wait in quarantine}
      - {alertname: BridgeQuarantined, eval_time: 2m}

  - name: a slow source beside a fast one
    interval: 1m
    input_series:
      - {series: 'bridge_request_duration_seconds_bucket{source="a", le="1"}', values: 0+90x20}
      - {series: 'bridge_request_duration_seconds_bucket{source="a", le="2.5"}', values: 0+100x20}
      - {series: 'bridge_request_duration_seconds_bucket{source="a", le="+Inf"}', values: 0+100x20}
      - {series: 'bridge_request_duration_seconds_bucket{source="b", le="1"}', values: 0+100x20}
      - {series: 'bridge_request_duration_seconds_bucket{source="b", le="2.5"}', values: 0+100x20}
      - {series: 'bridge_request_duration_seconds_bucket{source="b", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - alertname: BridgeSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, source: a}
            exp_annotations: {summary: Answers to a take over a second}

  - name: a key server that stays down
    interval: 1m
    input_series:
      - {series: 'bridge_key_fetch_ok{source="a"}', values: 1 0x20}
      - {series: 'bridge_key_fetch_ok{source="b"}', values: 0x9 1x11}
    alert_rule_test:
      - alertname: BridgeKeysFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, source: a}
            exp_annotations: {summary: The keys of a cannot be fetched}

  - name: certificates that are missing, end in a day, and end in a month
    interval: 1m
    input_series:
      - {series: 'bridge_certificate_expiry_timestamp_seconds{name="a"}', values: 0x20}
      - {series: 'bridge_certificate_expiry_timestamp_seconds{name="b"}', values: 86400x20}
      - {series: 'bridge_certificate_expiry_timestamp_seconds{name="c"}', values: 2592000x20}
    alert_rule_test:
      - {alertname: BridgeCertificateExpiring, eval_time: 5m}
      - alertname: BridgeCertificateExpiring
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, name: a}
            exp_annotations: {summary: The certificate a is missing or ends within a week}
          - exp_labels: {severity: critical, name: b}
            exp_annotations: {summary: The certificate b is missing or ends within a week}

  - name: a refused reload, a good one, and one that needs a restart
    interval: 1m
    input_series:
      - {series: 'bridge_config_reload_ok', values: 0x9 1x19}
      - {series: 'bridge_config_restart_needed', values: 0x19 1x9}
    alert_rule_test:
      - alertname: BridgeConfigNotApplied
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The running config is not the one in the file}
      - {alertname: BridgeConfigNotApplied, eval_time: 18m}
      - alertname: BridgeConfigNotApplied
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The running config is not the one in the file}

  - name: a stream that nears its limit
    interval: 1m
    input_series:
      - {series: 'bridge_store_bytes', values: 70+1x20}
      - {series: 'bridge_store_limit_bytes', values: 100x20}
    alert_rule_test:
      - {alertname: BridgeStoreFilling, eval_time: 10m}
      - alertname: BridgeStoreFilling
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The stream is over 80% of max_bytes}

  - name: disks that are low, falling, and roomy
    interval: 1m
    input_series:
      - {series: 'bridge_disk_free_bytes{instance="a"}', values: 150x60}
      - {series: 'bridge_disk_free_bytes{instance="b"}', values: 9000-10x60}
      - {series: 'bridge_disk_free_bytes{instance="c"}', values: 9000-1x60}
      - {series: 'bridge_disk_floor_bytes{instance="a"}', values: 100x60}
      - {series: 'bridge_disk_floor_bytes{instance="b"}', values: 100x60}
      - {series: 'bridge_disk_floor_bytes{instance="c"}', values: 100x60}
    alert_rule_test:
      - alertname: BridgeDiskFilling
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The disk is near the point where events are refused}
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: The disk is near the point where events are refused}

  - name: consumers that cannot be read from a store that is up
    interval: 1m
    input_series:
      - {series: 'bridge_ready', values: 1x20}
      - {series: 'bridge_scrape_ok{part="store"}', values: 1x20}
      - {series: 'bridge_scrape_ok{part="consumers"}', values: 0x20}
    alert_rule_test:
      - alertname: BridgeFiguresMissing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, part: consumers}
            exp_annotations: {summary: "The consumers figures cannot be read, so their alerts are silent"}

  - name: a stopped consumer beside a paused and a running one
    interval: 1m
    input_series:
      - {series: 'bridge_consumer_running{consumer="a"}', values: 0x10}
      - {series: 'bridge_consumer_paused{consumer="a"}', values: 0x10}
      - {series: 'bridge_consumer_running{consumer="b"}', values: 0x10}
      - {series: 'bridge_consumer_paused{consumer="b"}', values: 1x10}
      - {series: 'bridge_consumer_running{consumer="c"}', values: 1x10}
      - {series: 'bridge_consumer_paused{consumer="c"}', values: 0x10}
    alert_rule_test:
      - alertname: BridgeConsumerStopped
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, consumer: a}
            exp_annotations: {summary: Nothing runs the consumer a}

  - name: two bridges report one consumer's trouble
    interval: 1m
    input_series:
      - {series: 'bridge_consumer_oldest_waiting_seconds{consumer="a", instance="x"}', values: 0+60x30}
      - {series: 'bridge_consumer_oldest_waiting_seconds{consumer="a", instance="y"}', values: 0+60x30}
      - {series: 'bridge_consumer_dead_letters{consumer="a", instance="x"}', values: 0 0 1x28}
      - {series: 'bridge_consumer_dead_letters{consumer="a", instance="y"}', values: 0 0 1x28}
    alert_rule_test:
      - {alertname: BridgeConsumerBehind, eval_time: 15m}
      - alertname: BridgeConsumerBehind
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, consumer: a}
            exp_annotations: {summary: An event has waited over 15 minutes for a}
      - {alertname: BridgeDeadLetters, eval_time: 1m}
      - alertname: BridgeDeadLetters
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, consumer: a}
            exp_annotations: {summary: The consumer a has given up on events}

  - name: damage that two bridges report is one alert, until it is repaired
    interval: 1m
    input_series:
      - {series: 'bridge_store_lost_events{instance="a"}', values: 0 409 0 0}
      - {series: 'bridge_store_lost_events{instance="b"}', values: 0 409 0 0}
      - {series: 'bridge_quarantine_lost_requests{instance="a"}', values: 0 0 0 1}
      - {series: 'bridge_quarantine_lost_requests{instance="b"}', values: 0 0 0 1}
      - {series: 'bridge_store_short_replicas{instance="a"}', values: 0 1 0}
      - {series: 'bridge_consumer_blocked{instance="a", consumer="ledger"}', values: 0 1 0}
    alert_rule_test:
      - {alertname: BridgeEventsLost, eval_time: 0m}
      - alertname: BridgeEventsLost
        eval_time: 1m
        exp_alerts: &lost
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The store has lost webhooks that it had acknowledged}
      - {alertname: BridgeEventsLost, eval_time: 2m}
      - {alertname: BridgeEventsLost, eval_time: 3m, exp_alerts: *lost}
      - alertname: BridgeReplicaShort
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: A NATS server lacks messages that the others have}
      - {alertname: BridgeReplicaShort, eval_time: 2m}
      - alertname: BridgeConsumerBlocked
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, consumer: ledger}
            exp_annotations: {summary: The consumer ledger cannot run}
      - {alertname: BridgeConsumerBlocked, eval_time: 2m}
