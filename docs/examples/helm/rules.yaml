rules:
- match: {kind: Secret}
  create-only: [/data/session-key]
- match: {kind: Deployment}
  create-only: [/spec/template/metadata/annotations/checksum~1secret]
  sensitive: [/spec/template/metadata/annotations/checksum~1secret]
- match: {kind: Job, annotations: {helm.sh/hook: "*pre-upgrade*"}}
  wave: -1
  recreate: true
