{{- $live := lookup "v1" "Secret" .Release.Namespace "shop" -}}
apiVersion: v1
kind: Secret
metadata:
  name: shop
data:
  admin-password: {{ dig "data" "admin-password" (randAlphaNum 16 | b64enc) $live }}
  session-key: {{ randAlphaNum 32 | b64enc }}
