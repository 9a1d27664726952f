apiVersion: v1
kind: Secret
metadata:
  name: db
stringData:
  user: shop
  password: hunter2
