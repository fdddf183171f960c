# yaml-language-server: $schema=/usr/share/bridge/bridge.schema.json
# The steps to go live are in /usr/share/doc/bridge/docs/operations.md.

data_dir: /var/lib/bridge

# For a proxy on this machine. To serve HTTPS with none, replace this line by
#   tls: {domains: [hooks.example.com], email: you@example.com}
listen: 127.0.0.1:8080

# Add a source for each account at a sender; `bridge senders` lists them.
sources:
#  payments:
#    sender: standard-webhooks
#    secret_files: [secrets/payments.secret]
