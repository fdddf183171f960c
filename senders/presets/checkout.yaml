about:
  title: Checkout.com
  notes: The signature key is optional there; set one, and use it as the secret.
signature:
  algorithm: hmac-sha256
  from: "{header.Cko-Signature}"
  encoding: hex
  signs: "{body}"
id: "{body.id}"
type: "{body.type}"
resource: {type: object, id: "{body.data.id}"}
# The body's version is that of the schema, not an order.
occurred_at: {from: "{body.created_on}", unit: rfc3339}
retries: {statuses: all, for: 30h}
sample:
  body: |
    {"id":"evt_<id>","type":"payment_captured","version":"1.0.0","created_on":"<time>","data":{"id":"pay_<id>","amount":2500,"currency":"EUR"}}
