about:
  title: Standard Webhooks
  vector: Standard Webhooks' Go library
  notes: Takes a `whsec_` secret, `whpk_` public keys or a `jwks_url`, and the `svix-*` header names too.
signature:
  - algorithm: hmac-sha256
    from: ["{header.webhook-signature}", "{header.svix-signature}"]
    separator: " "
    prefix: "v1,"
    encoding: base64
    secret_encoding: base64
    signs: ["{header.webhook-id}.{timestamp}.{body}", "{header.svix-id}.{timestamp}.{body}"]
  - algorithm: ed25519
    from: ["{header.webhook-signature}", "{header.svix-signature}"]
    separator: " "
    prefix: "v1a,"
    encoding: base64
    signs: ["{header.webhook-id}.{timestamp}.{body}", "{header.svix-id}.{timestamp}.{body}"]
timestamp:
  from: ["{header.webhook-timestamp}", "{header.svix-timestamp}"]
id: ["{header.webhook-id}", "{header.svix-id}"]
type: "{body.type}"
occurred_at: {from: "{body.timestamp}", unit: rfc3339}
retries: {statuses: all}
sample:
  body: |
    {"type":"contact.created","timestamp":"<time>","data":{"id":"<id>"}}
