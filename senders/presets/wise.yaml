about:
  title: Wise
  vector: Wise's signature examples
  notes: >-
    Give Wise's production or sandbox key in `public_keys`. It is the same for all customers, so keep the
    path secret and set `merchant` to your profile id. `sent_at` is not checked, as a retry may keep it.
    A request marked `X-Test-Notification`, which is not signed, is answered and not stored.
signature:
  algorithm: rsa-sha256
  from: "{header.X-Signature-SHA256}"
  encoding: base64
  signs: "{body}"
secret_path: true
# Wise tests a new subscription's URL with a made-up event.
handshake:
  when: {"{header.X-Test-Notification}": "true"}
merchant: {from: "{body.data.resource.profile_id}"}
# The same change is one event, even if a retry has another sent_at.
id: ["{body.event_type}:{body_sha256.data}", "{body_sha256}"]
type: "{body.event_type}"
resource: {type: "{body.data.resource.type}", id: "{body.data.resource.id}"}
occurred_at: {from: "{body.data.occurred_at}", unit: rfc3339}
on_conflict: ignore
retries: {statuses: all, for: 336h}
sample:
  body: |
    {"data":{"resource":{"type":"transfer","id":<number>,"profile_id":"<merchant>"},"current_state":"outgoing_payment_sent","previous_state":"processing","occurred_at":"<time>"},"event_type":"transfers#state-change","schema_version":"2.0.0","sent_at":"<time>"}
