about:
  title: Razorpay
  vector: Razorpay's Go library
  notes: Retries stay signed with the old secret, so keep it listed for a day after a change.
signature:
  algorithm: hmac-sha256
  from: "{header.X-Razorpay-Signature}"
  encoding: hex
  signs: "{body}"
merchant: {from: "{body.account_id}"}
id: ["{header.X-Razorpay-Event-Id}", "{body_sha256}"]
type: "{body.event}"
# Most events carry a payment beside the entity that they are about.
resource:
  - {type: refund, id: "{body.payload.refund.entity.id}"}
  - {type: dispute, id: "{body.payload.dispute.entity.id}"}
  - {type: subscription, id: "{body.payload.subscription.entity.id}"}
  - {type: invoice, id: "{body.payload.invoice.entity.id}"}
  - {type: payment_link, id: "{body.payload.payment_link.entity.id}"}
  - {type: order, id: "{body.payload.order.entity.id}"}
  - {type: payment, id: "{body.payload.payment.entity.id}"}
  - {type: payout, id: "{body.payload.payout.entity.id}"}
  - {type: settlement, id: "{body.payload.settlement.entity.id}"}
occurred_at: {from: "{body.created_at}"}
rank: {first: ["*.created", payment.authorized], last: "*.deleted"}
retries: {statuses: all, for: 24h}
sample:
  body: |
    {"entity":"event","account_id":"<merchant>","event":"payment.captured","contains":["payment"],"payload":{"payment":{"entity":{"id":"pay_<id>","entity":"payment","amount":2500,"currency":"INR","status":"captured"}}},"created_at":<unix>}
