about:
  title: GitLab
  notes: >-
    Takes the `whsec_` signing token, or the older secret token, with which nothing is signed.
    Prefer the signing token where your GitLab has it. GitLab never retries by itself, and suspends a hook that keeps failing.
signature:
  - algorithm: hmac-sha256
    from: "{header.webhook-signature}"
    separator: " "
    prefix: "v1,"
    encoding: base64
    secret_encoding: base64
    signs: "{header.webhook-id}.{timestamp}.{body}"
  - algorithm: token
    from: "{header.X-Gitlab-Token}"
timestamp: {from: "{header.webhook-timestamp}"}
max_body: 25MiB
id: ["{header.webhook-id}", "{header.Idempotency-Key}", "{body_sha256}"]
type: ["{body.object_kind}", "{body.event_name}"]
resource: {type: project, id: ["{body.project.id}", "{body.project_id}"], container: true}
retries: {statuses: none}
sample:
  headers: {X-Gitlab-Event: Push Hook}
  body: |
    {"object_kind":"push","event_name":"push","ref":"refs/heads/main","after":"<id>","project_id":15,"project":{"id":15,"path_with_namespace":"example/shop"}}
