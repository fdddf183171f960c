about:
  title: SendGrid
  vector: SendGrid's Go library
  notes: >-
    Give the verification key in `public_keys`. SendGrid does not say whether a retry gets a fresh timestamp;
    if retries are answered 408, set `tolerance: 25h`.
batch: body.*
signature:
  algorithm: ecdsa-sha256
  from: "{header.X-Twilio-Email-Event-Webhook-Signature}"
  encoding: base64
  signs: "{timestamp}{body}"
timestamp: {from: "{header.X-Twilio-Email-Event-Webhook-Timestamp}"}
id: ["{item.sg_event_id}", "{item_sha256}"]
type: "{item.event}"
resource: {type: message, id: "{item.sg_message_id}"}
occurred_at: {from: "{item.timestamp}"}
rank: {first: processed}
retries: {statuses: all, for: 24h}
sample:
  body: |
    [{"email":"buyer@example.com","event":"delivered","sg_event_id":"<id>","sg_message_id":"m<id>","timestamp":<unix>}]
