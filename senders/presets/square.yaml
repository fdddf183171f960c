about:
  title: Square
  vector: Square's Go SDK
  notes: "`public_url` is the notification URL, exactly as you gave it to Square."
signature:
  algorithm: hmac-sha256
  from: "{header.X-Square-HmacSha256-Signature}"
  encoding: base64
  signs: "{url}{body}"
merchant: {from: "{body.merchant_id}"}
environment: {from: "{header.Square-Environment}", live: Production, test: Sandbox}
id: "{body.event_id}"
type: "{body.type}"
resource: {type: "{body.data.type}", id: "{body.data.id}"}
occurred_at: {from: "{body.created_at}", unit: rfc3339}
rank: {first: "*.created", last: "*.deleted"}
retries: {statuses: all, for: 24h}
sample:
  body: |
    {"merchant_id":"<merchant>","type":"payment.updated","event_id":"<id>","created_at":"<time>","data":{"type":"payment","id":"p<id>","object":{"payment":{"id":"p<id>","status":"COMPLETED","amount_money":{"amount":2500,"currency":"USD"}}}}}
