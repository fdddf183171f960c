about:
  title: Shopify
  vector: Shopify's PHP library
  notes: >-
    The secret is the app's, and `merchant` is the shop's `myshopify.com` domain. Test orders and test
    notifications enter only a source with `environment: test`.
signature:
  algorithm: hmac-sha256
  from: ["{header.X-Shopify-Hmac-Sha256}", "{header.Shopify-Hmac-Sha256}"]
  encoding: base64
  signs: "{body}"
merchant: {from: ["{header.X-Shopify-Shop-Domain}", "{header.Shopify-Shop-Domain}"]}
environment: {test_when: {"{header.X-Shopify-Test}": "true", "{body.test}": "true"}}
# The event id names the shop's action, which may fire several topics and
# change several objects.
id:
  - "{header.X-Shopify-Topic}:{header.X-Shopify-Event-Id}:{body.admin_graphql_api_id}"
  - "{header.X-Shopify-Topic}:{header.X-Shopify-Event-Id}:{body.id}"
  - "{header.X-Shopify-Topic}:{header.X-Shopify-Event-Id}"
  - "{header.Shopify-Topic}:{header.Shopify-Action?}:{header.Shopify-Event-Id}:{header.Shopify-Resource-Id?}"
  - "{header.X-Shopify-Webhook-Id}"
  - "{header.Shopify-Webhook-Id}"
  - "{header.X-Shopify-Topic?}:{body_sha256}"
type: ["{header.X-Shopify-Topic}", "{header.Shopify-Topic}.{header.Shopify-Action}", "{header.Shopify-Topic}"]
resource: {type: object, id: ["{body.admin_graphql_api_id}", "{header.Shopify-Resource-Id}"]}
occurred_at: {from: ["{body.updated_at}", "{header.X-Shopify-Triggered-At}"], unit: rfc3339} # a deletion has only the header
rank: {first: ["*/create", "*.create"], last: ["*/cancelled", "*/delete", "*.delete"]}
retries: {statuses: all, for: 4h}
sample:
  headers: {X-Shopify-Topic: orders/paid, X-Shopify-Test: <test true>}
  body: |
    {"id":<number>,"admin_graphql_api_id":"gid://shopify/Order/<number>","financial_status":"paid","currency":"USD","total_price":"25.00","updated_at":"<time>"}
