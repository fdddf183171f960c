extends: svix
about:
  title: Resend
  notes: The secret is the webhook's `whsec_` signing secret.
resource:
  - {type: email, id: "{body.data.email_id}"}
  - {type: object, id: "{body.data.id}"}
occurred_at: {from: "{body.created_at}", unit: rfc3339}
rank: {first: ["*.created", email.sent], last: "*.deleted"}
sample:
  body: |
    {"type":"email.delivered","created_at":"<time>","data":{"email_id":"<id>","to":["buyer@example.com"],"subject":"Your receipt"}}
