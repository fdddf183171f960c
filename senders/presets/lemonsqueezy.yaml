about:
  title: Lemon Squeezy
  notes: "`merchant` is the store id."
signature:
  algorithm: hmac-sha256
  from: "{header.X-Signature}"
  encoding: hex
  signs: "{body}"
merchant: {from: "{body.data.attributes.store_id}"}
environment: {from: ["{body.meta.test_mode}", "{body.data.attributes.test_mode}"], live: "false", test: "true"}
type: "{body.meta.event_name}"
resource: {type: "{body.data.type}", id: "{body.data.id}"}
occurred_at: {from: "{body.data.attributes.updated_at}", unit: rfc3339}
rank: {first: "*_created"}
retries: {statuses: all, for: 3m}
sample:
  body: |
    {"meta":{"event_name":"order_created","test_mode":<environment>},"data":{"type":"orders","id":"<number>","attributes":{"store_id":"<merchant>","status":"paid","currency":"USD","total":2500,"updated_at":"<time>"}}}
