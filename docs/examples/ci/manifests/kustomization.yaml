resources:
- banner.yaml
- db.yaml
- web.yaml
