extends: standard-webhooks
about:
  title: Svix
  notes: For any sender that delivers through Svix.
retries: {statuses: all, for: 27h}
