resources: [web.yaml]
secretGenerator:
- name: db
  envs: [db.env]
