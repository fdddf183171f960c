about:
  title: BTCPay Server
  notes: Turn on automatic redelivery. `merchant` is the store id.
signature:
  algorithm: hmac-sha256
  from: "{header.BTCPay-Sig}"
  prefix: sha256=
  encoding: hex
  signs: "{body}"
merchant: {from: "{body.storeId}"}
environment: {test_when: {"{body.originalDeliveryId}": __test__.*}}
id: ["{body.originalDeliveryId}", "{body.deliveryId}"]
type: "{body.type}"
resource: {type: invoice, id: "{body.invoiceId}"}
occurred_at: {from: "{body.timestamp}"}
rank: {first: InvoiceCreated, last: InvoiceSettled}
on_conflict: ignore # each attempt has its own deliveryId
retries: {statuses: [408, 429, 5xx], for: 1h}
sample:
  body: |
    {"deliveryId":"<id>","webhookId":"test","originalDeliveryId":"<test __test__><id>","isRedelivery":false,"type":"InvoiceSettled","timestamp":<unix>,"storeId":"<merchant>","invoiceId":"i<id>"}
