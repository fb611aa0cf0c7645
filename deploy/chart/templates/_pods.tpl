{{/* Takes a list: the top context, and the role's values. */}}
{{- define "cordon.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  # Else each mount would open every file of the state to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
nodeSelector: {{ toJson (last .).nodeSelector }}
tolerations: {{ toJson (last .).tolerations }}
{{- end -}}

{{- define "cordon.container" -}}
image: {{ include "cordon.image" (first .) | quote }}
imagePullPolicy: {{ (first .).Values.imagePullPolicy }}
resources: {{ toJson (last .).resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* Takes the path. */}}
{{- define "cordon.probes" -}}
startupProbe:
  httpGet: {scheme: HTTPS, port: https, path: {{ . }}}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 120
livenessProbe:
  httpGet: {scheme: HTTPS, port: https, path: {{ . }}}
  timeoutSeconds: 10
  failureThreshold: 6
{{- end -}}

{{/* In a value, Kubernetes would expand $(NAME), and make one $ of two. */}}
{{- define "cordon.variables" -}}
{{- range $name, $value := . }}
- {name: {{ quote $name }}, value: {{ toString $value | replace "$" "$$" | quote }}}
{{- end }}
{{- end -}}

{{- define "cordon.flags" -}}
{{- range $name, $value := . }} --{{ $name }} {{ toJson $value }}{{ end }}
{{- end -}}
