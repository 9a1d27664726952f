namePrefix: eu-
resources:
- db.sops.yaml
