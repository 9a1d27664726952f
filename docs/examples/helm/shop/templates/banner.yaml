{{- if .Values.banner }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: banner
data:
  text: {{ .Values.banner }}
{{- end }}
