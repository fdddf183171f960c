extends: standard-webhooks
about:
  title: OpenAI
  notes: The id is the `webhook-id` header, which differs from the body's `id`.
resource: {type: object, id: "{body.data.id}"}
occurred_at: {from: "{body.created_at}", unit: seconds}
sample:
  body: |
    {"object":"event","id":"evt_<id>","type":"response.completed","created_at":<unix>,"data":{"id":"resp_<id>"}}
