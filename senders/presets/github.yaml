about:
  title: GitHub
  vector: GitHub's documentation
  notes: Either content type works. GitHub never retries by itself; redeliver from its settings page, which keeps the id.
signature:
  algorithm: hmac-sha256
  from: "{header.X-Hub-Signature-256}"
  prefix: sha256=
  encoding: hex
  signs: "{body}"
format: [json, form]
form_json: payload
max_body: 25MiB
id: ["{header.X-GitHub-Delivery}", "{body_sha256}"]
type: ["{header.X-GitHub-Event}.{body.action}", "{header.X-GitHub-Event}"]
resource: {type: repository, id: "{body.repository.id}", container: true}
retries: {statuses: none}
sample:
  headers: {X-GitHub-Event: issues}
  body: |
    {"action":"opened","issue":{"id":<number>,"number":1,"title":"A test issue","created_at":"<time>"},"repository":{"id":1296269,"full_name":"example/shop"}}
