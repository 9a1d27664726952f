apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  colour: blue
  app.ini: |
    password = swordfish
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: web:1
        args: [--db=postgres://web:hunter2@db/shop]
        volumeMounts:
        - {name: settings, mountPath: /etc/web}
      volumes:
      - name: settings
        configMap: {name: web}
