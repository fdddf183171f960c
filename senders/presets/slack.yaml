about:
  title: Slack
  vector: Slack's Python SDK
  notes: Takes events, slash commands and interactions. `merchant` is the workspace's team id.
signature:
  algorithm: hmac-sha256
  from: "{header.X-Slack-Signature}"
  prefix: v0=
  encoding: hex
  signs: "v0:{timestamp}:{body}"
timestamp: {from: "{header.X-Slack-Request-Timestamp}"}
format: [json, form]
form_json: payload
handshake:
  - when: {"{body.type}": url_verification}
    reply: "{body.challenge}"
  - when: {"{body.ssl_check}": "1"}
    unsigned: true
merchant: {from: ["{body.team_id}", "{body.team.id}"]}
id: ["{body.event_id}", "{body_sha256}"]
type: ["{body.event.type}", "{body.type}", "{body.command}"]
resource: {type: channel, id: ["{body.event.channel}", "{body.channel_id}", "{body.channel.id}"], container: true}
occurred_at: {from: "{body.event_time}"}
ack: {content_type: text/plain} # any body would be shown, or break a modal
retries: {statuses: all, for: 6m}
sample:
  body: |
    {"type":"event_callback","team_id":"<merchant>","event_id":"Ev<id>","event_time":<unix>,"event":{"type":"app_mention","channel":"C0123456789","text":"hello"}}
