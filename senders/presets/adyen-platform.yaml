about:
  title: Adyen for Platforms
  vector: Adyen's Node library
  notes: For webhooks with an `HmacSignature` header. `merchant` is the balance platform. Only transfers have a sequence.
signature:
  algorithm: hmac-sha256
  from: "{header.HmacSignature}"
  encoding: base64
  secret_encoding: hex
  signs: "{body}"
merchant: {from: "{body.data.balancePlatform}"}
environment: {from: "{body.environment}", live: live, test: test, by_key: true} # disputes state none
type: "{body.type}"
resource:
  - {type: object, id: "{body.data.id}"}
  - {type: balanceAccount, id: "{body.data.balanceAccount.id}"}
  - {type: accountHolder, id: "{body.data.accountHolder.id}"}
cases:
  - types: balancePlatform.transfer.*
    id: ["{body.type}:{body.data.id}:{body.data.sequenceNumber}", "{body_sha256}"]
    resource: {type: transfer, id: "{body.data.id}"}
    sequence: "{body.data.sequenceNumber}"
occurred_at: {from: "{body.timestamp}", unit: rfc3339}
rank: {first: "*.created", last: "*.deleted"}
on_conflict: ignore
ack: {body: "[accepted]"}
retries: {statuses: all, for: 720h}
sample:
  body: |
    {"environment":"<environment>","timestamp":"<time>","type":"balancePlatform.transfer.created","data":{"id":"<id>","balancePlatform":"<merchant>","sequenceNumber":1,"status":"received","amount":{"currency":"EUR","value":2500}}}
