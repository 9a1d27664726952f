rules:
- match: {kind: Secret, name: shop}
  create-only: [/data/session-key]
- match: {kind: Job, annotations: {helm.sh/hook: "*pre-upgrade*"}}
  wave: -1
  recreate: true
