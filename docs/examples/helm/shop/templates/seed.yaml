apiVersion: batch/v1
kind: Job
metadata:
  name: seed-db
  annotations:
    helm.sh/hook: post-install
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: seed
        image: busybox
        command: [echo, seeding]
