apiVersion: v1
kind: Secret
metadata:
  name: shop
stringData:
  session-key: {{ randAlphaNum 32 | quote }}
---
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
