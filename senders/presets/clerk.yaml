extends: svix
about:
  title: Clerk
  notes: "`merchant` is the instance id."
merchant: {from: "{body.instance_id}"}
resource: {type: "{body.data.object}", id: "{body.data.id}"}
occurred_at: {from: "{body.timestamp}", unit: milliseconds}
rank: {first: "*.created", last: "*.deleted"}
sample:
  body: |
    {"object":"event","type":"user.created","instance_id":"<merchant>","timestamp":<unix>000,"data":{"object":"user","id":"user_<id>"}}
