# The consumers are in this folder's Go program, so none is listed here.
sources:
  subscriptions:
    sender: confirmo
    path: /webhooks/confirmo/${CONFIRMO_PATH_TOKEN}
  funds:
    sender: 6mm
    secrets: ["${SIXMM_SECRET}"]
    merchant: "${SIXMM_AGENT_ID}"
