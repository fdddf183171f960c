about:
  title: Stripe
  vector: Stripe's .NET library
  notes: >-
    Test-mode events enter only a source with `environment: test`. Set `merchant` only for one
    connected account of a Connect platform; your own account's events state none.
signature:
  algorithm: hmac-sha256
  from: "{header.Stripe-Signature}"
  separator: ","
  prefix: v1=
  encoding: hex
  # The key is the whole whsec_ text, not its base64.
  signs: "{timestamp}.{body}"
timestamp: {from: "{header.Stripe-Signature}", separator: ",", prefix: t=}
merchant: {from: "{body.account}"}
environment: {from: "{body.livemode}", live: "true", test: "false"}
id: "{body.id}"
type: "{body.type}"
resource:
  - {type: "{body.data.object.object}", id: "{body.data.object.id}"}
  - {type: "{body.related_object.type}", id: "{body.related_object.id}"} # thin events
cases:
  # These ids are the same in many connected accounts, or are chosen by each.
  - types: [capability.*, account.application.*, coupon.*, plan.*, product.*, sku.*]
    resource: {type: "{body.data.object.object}", id: ["{body.account}:{body.data.object.id}", "{body.data.object.id}"]}
occurred_at: {from: "{body.created}"}
rank: {first: "*.created", last: "*.deleted"}
on_conflict: ignore # pending_webhooks changes between attempts
retries: {statuses: all, for: 72h}
sample:
  body: |
    {"id":"evt_<id>","object":"event","account":"<merchant>","created":<unix>,"livemode":<environment>,"pending_webhooks":1,"type":"payment_intent.succeeded","data":{"object":{"id":"pi_<id>","object":"payment_intent","amount":2500,"currency":"usd","status":"succeeded"}}}
