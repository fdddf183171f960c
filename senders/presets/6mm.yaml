about:
  title: 6MM
  notes: The secret is the merchant's API secret, and `merchant` is its `agentId`.
signature:
  algorithm: hmac-sha256
  from: "{header.X-Agent-Signature}"
  encoding: hex
  signs: "{timestamp}{header.X-Agent-Nonce}{body}"
timestamp: {from: "{header.X-Agent-Timestamp}"}
merchant: {from: "{body.agentId}", required: true}
environment: {from: "{body.environment}", live: PRODUCTION, test: SIMULATED}
reject_wrong_scope: true # as its guide asks
type: "{body.event}"
aliases: {LIQUIDATION_WARNING: liquidation.warning}
known_types: [transfer.completed, reverse.completed, transfer.dead, liquidation.warning]
id: "{body.orderType}:{body.orderId}:{body.targetStatus}"
resource: {type: "{body.orderType}", id: "{body.orderId}"}
cases:
  # Each warning is a resource of its own, so that none waits behind another.
  - types: liquidation.warning
    id: "liquidation.warning:{body.notificationId}"
    resource: {type: warning, id: "{body.notificationId}"}
    require: {"{body.notificationId}": "[1-9][0-9]*"}
occurred_at: {from: ["{body.completedAt}", "{body.ts}"], unit: rfc3339} # warnings have neither
on_conflict: reject
retries: {statuses: all}
sample:
  body: |
    {"environment":"<environment>","event":"transfer.completed","orderType":"transfer","orderId":<number>,"orderNo":"T<id>","targetStatus":"SUCCESS","agentId":"<merchant>","currency":"USDT","amount":"25.00","direction":"IN","agentUserId":"user-1","completedAt":"<time>","ts":<unix>}
