about:
  title: Paddle Billing
  vector: Paddle's Go SDK
signature:
  algorithm: hmac-sha256
  from: "{header.Paddle-Signature}"
  separator: ";"
  prefix: h1=
  encoding: hex
  signs: "{timestamp}:{body}"
timestamp: {from: "{header.Paddle-Signature}", separator: ";", prefix: ts=}
environment: {test_when: {"{body.event_id}": ntfsimevt_.*}} # simulations
id: "{body.event_id}"
type: "{body.event_type}"
resource: {type: entity, id: "{body.data.id}"}
occurred_at: {from: "{body.occurred_at}", unit: rfc3339}
rank: {first: "*.created", last: [transaction.completed, "*.canceled"]}
on_conflict: ignore # a replay has another notification_id
retries: {statuses: all, for: 72h}
sample:
  body: |
    {"event_id":"<test ntfsim>evt_<id>","event_type":"transaction.completed","occurred_at":"<time>","notification_id":"ntf_<id>","data":{"id":"txn_<id>","status":"completed","currency_code":"USD"}}
