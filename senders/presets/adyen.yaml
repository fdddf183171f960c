about:
  title: Adyen
  vector: Adyen's Go library
  notes: >-
    For standard webhooks with the JSON method. Each `NotificationRequestItem` becomes an event. Adyen
    signs eight of its fields and nothing else, so do not act on the others, such as `additionalData`.
batch: body.notificationItems.*.NotificationRequestItem
signature:
  algorithm: hmac-sha256
  from: "{item.additionalData.hmacSignature}"
  encoding: base64
  secret_encoding: hex
  signs: "{item.pspReference?}:{item.originalReference?}:{item.merchantAccountCode?}:{item.merchantReference?}:{item.amount.value?}:{item.amount.currency?}:{item.eventCode?}:{item.success?}"
merchant: {from: "{item.merchantAccountCode}"}
environment:
  from: "{body.live}"
  live: "true"
  test: "false"
  test_when: {"{header.is-test-event}": "true", "{item.pspReference}": test_.*}
# With success, so that a changed outcome is not dropped as a duplicate.
id: "{item.eventCode}:{item.pspReference}:{item.success}"
type: "{item.eventCode}"
resource: {type: payment, id: ["{item.originalReference}", "{item.pspReference}"]}
# Colons are not escaped in the signed text. If only merchantReference may have
# one, a forger cannot move text from one field to the next.
require:
  "{item.pspReference}{item.originalReference?}{item.merchantAccountCode?}{item.amount.value?}{item.amount.currency?}{item.eventCode}{item.success}": "[^:]*"
occurred_at: {from: "{item.eventDate}", unit: rfc3339}
rank: {first: AUTHORISATION}
on_conflict: ignore # duplicates may differ in their unsigned fields
ack: {body: "[accepted]"}
retries: {statuses: all, for: 720h}
sample:
  body: |
    {"live":"<environment>","notificationItems":[{"NotificationRequestItem":{"additionalData":{},"amount":{"currency":"EUR","value":2500},"eventCode":"AUTHORISATION","eventDate":"<time>","merchantAccountCode":"<merchant>","merchantReference":"order-1","pspReference":"<id>","success":"true"}}]}
