about:
  title: Coinbase Commerce
  vector: Coinbase's Node library
  notes: Not for Coinbase Business checkouts, which are signed another way.
signature:
  algorithm: hmac-sha256
  from: "{header.X-CC-Webhook-Signature}"
  encoding: hex
  signs: "{body}"
id: "{body.event.id}" # the outer id is the attempt's
type: "{body.event.type}"
resource: {type: charge, id: ["{body.event.data.code}", "{body.event.data.id}"]}
occurred_at: {from: "{body.event.created_at}", unit: rfc3339}
rank: {first: "*:created"}
on_conflict: ignore # attempt_number is in the body
retries: {statuses: all, for: 72h}
sample:
  body: |
    {"id":1,"scheduled_for":"<time>","attempt_number":1,"event":{"id":"<id>","type":"charge:confirmed","created_at":"<time>","data":{"code":"C<id>","pricing_type":"fixed_price"}}}
