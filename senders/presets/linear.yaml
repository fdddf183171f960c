about:
  title: Linear
  notes: "`merchant` is the organization id."
signature:
  algorithm: hmac-sha256
  from: "{header.Linear-Signature}"
  encoding: hex
  signs: "{body}"
timestamp: {from: "{body.webhookTimestamp}", unit: milliseconds}
merchant: {from: "{body.organizationId}"}
id: ["{header.Linear-Delivery}", "{body_sha256}"] # webhookId names the webhook, not the event
type: ["{body.type}.{body.action}", "{body.type}"]
resource: {type: "{body.type}", id: "{body.data.id}"}
occurred_at: {from: "{body.createdAt}", unit: rfc3339}
rank: {first: "*.create", last: "*.remove"}
on_conflict: ignore # the time of sending is in the body
retries: {statuses: all}
sample:
  body: |
    {"action":"create","type":"Issue","createdAt":"<time>","organizationId":"<merchant>","data":{"id":"<id>","title":"A test issue"},"webhookTimestamp":<unix>000}
