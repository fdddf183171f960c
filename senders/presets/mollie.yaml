about:
  title: Mollie
  notes: >-
    For next-generation webhooks. Classic ones are unsigned and the same for every change, and are refused.
    Only a payload with the embedded entity states its mode; any other has that of the source whose secret signed it.
signature:
  - {algorithm: hmac-sha256, from: "{header.X-Mollie-Signature}", separator: ",", prefix: sha256=, encoding: hex, signs: "{body}"}
  - {algorithm: hmac-sha256, from: "{header.X-Mollie-Signature}", separator: ",", encoding: hex, signs: "{body}"}
environment: {from: "{body._embedded.entity.mode}", live: live, test: test, by_key: true}
id: "{body.id}"
type: "{body.type}"
resource: {type: entity, id: "{body.entityId}"}
occurred_at: {from: "{body.createdAt}", unit: rfc3339}
sample:
  body: |
    {"resource":"event","id":"event_<id>","type":"payment-link.paid","entityId":"pl_<id>","createdAt":"<time>","_embedded":{"entity":{"resource":"payment-link","id":"pl_<id>","mode":"<environment>"}}}
