about:
  title: Meta (WhatsApp, Messenger, Instagram)
  notes: >-
    The secret is the app secret. Set `verify_token` to the one that you enter in the app's dashboard.
    A request is one event, however many entries it has.
signature:
  algorithm: hmac-sha256
  from: "{header.X-Hub-Signature-256}"
  prefix: sha256=
  encoding: hex
  signs: "{body}"
handshake:
  method: GET
  when: {"{query.hub.mode}": subscribe}
  token: "{query.hub.verify_token}"
  reply: "{query.hub.challenge}"
type: "{body.object}"
retries: {statuses: all, for: 36h}
sample:
  body: |
    {"object":"whatsapp_business_account","entry":[{"id":"1001","changes":[{"field":"messages","value":{"messaging_product":"whatsapp","statuses":[{"id":"wamid.<id>","status":"delivered","timestamp":"<unix>"}]}}]}]}
