apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  app.ini: |
    host = {{ .Values.dbHost }}
    password = {{ .Values.dbPassword }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: migrate
        image: busybox
        command: [echo, {{ .Values.dbHost | quote }}]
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
      annotations:
        checksum/secret: {{ include (print .Template.BasePath "/secret.yaml") . | sha256sum }}
    spec:
      containers:
      - name: web
        image: nginx
        envFrom:
        - secretRef: {name: shop}
