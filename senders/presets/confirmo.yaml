about:
  title: Confirmo
  notes: For subscription webhooks. The keys are the same for all of Confirmo's customers, so keep the path secret.
signature:
  algorithm: ed25519
  from: "{header.webhook-signature}"
  separator: " "
  prefix: "v1a,"
  encoding: base64
  signs: "{header.webhook-id}.{timestamp}.{body}"
timestamp: {from: "{header.webhook-timestamp}"}
jwks_url: https://api.confirmo.com/.well-known/jwks.json
secret_path: true
# The webhook-type and webhook-sequence headers are not signed, and never read.
id: "{body.id}"
type: "{body.type}"
resource: {type: "{body.resourceType}", id: "{body.resourceId}"}
sequence: "{body.sequence}"
retries: {statuses: [408, 425, 429, 3xx, 5xx], for: 24h}
sample:
  headers: {webhook-id: <event_id>}
  body: |
    {"id":"<id>","type":"subscription.activated","timestamp":"<time>","sequence":1,"resourceType":"subscription","resourceId":"sub_<id>","data":{"id":"sub_<id>","status":"ACTIVE"}}
