about:
  title: Twilio
  vector: Twilio's Go library
  notes: >-
    The secret is the auth token. Use POST, and set `public_url` to the URL that you gave Twilio. The
    answer is empty TwiML, so this suits status callbacks and incoming messages, not steering a call.
    Twilio retries no answer unless the URL that you give it ends in `#rc=3&rp=all`.
signature:
  algorithm: hmac-sha1
  from: "{header.X-Twilio-Signature}"
  encoding: base64
  signs: "{url}{form}"
  body_sha256: "{query.bodySHA256}" # for JSON bodies
format: [form, json]
merchant: {from: "{body.AccountSid}"}
id: ["{header.I-Twilio-Idempotency-Token}", "{body_sha256}"]
type: ["message.{body.MessageStatus}", "message.{body.SmsStatus}", "call.{body.CallStatus}", "{body.EventType}"]
resource:
  - {type: message, id: "{body.MessageSid}"}
  - {type: call, id: "{body.CallSid}"}
ack: {content_type: text/xml, body: <Response/>}
retries: {statuses: none}
sample:
  body: AccountSid=<merchant>&MessageSid=SM<id>&MessageStatus=delivered&To=%2B15005550006
