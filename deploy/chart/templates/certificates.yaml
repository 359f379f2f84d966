{{- $v := .Values.tls.certManager }}
{{- if $v.enabled }}
{{- $name := include "varroa.name" . }}
{{- if not $v.issuerRef -}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "varroa.metadata" (list . "tls" "self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "varroa.metadata" (list . "tls" "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: Varroa authority
  secretName: {{ $name }}-ca
  duration: 87600h
  # A new key would cut off every holder of an older certificate.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "varroa.metadata" (list . "tls" "ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- end }}

{{- $identities := dict "node" "node/recorder" "admin" "user/admin" }}
{{- if .Values.gateway.enabled }}{{ $_ := set $identities "gateway" "gateway/gateway" }}{{ end }}
{{- if .Values.operator.enabled }}{{ $_ := set $identities "operator" "user/varroa-operator" }}{{ end }}
{{- if .Values.backup.enabled }}{{ $_ := set $identities "backup" "user/varroa-backup" }}{{ end }}
{{- range $who, $identity := $identities }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "varroa.metadata" (list $ "tls" $who) | nindent 2 }}
spec:
  secretName: {{ include "varroa.tlsSecret" (list $ $who) | quote }}
  duration: {{ $v.duration }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    {{- $v.issuerRef | default (dict "name" (print $name "-ca")) | toYaml | nindent 4 }}
  commonName: {{ base $identity }}
  uris: ["varroa://{{ $identity }}"]
  {{- if hasPrefix "user/" $identity }}
  usages: [digital signature, client auth]
  subject: {organizations: ["varroa:admins"]}
  {{- else }}
  usages: [digital signature, client auth, server auth]
  {{- $service := ternary "recorder" "gateway" (eq $who "node") }}
  dnsNames:
    - {{ include "varroa.host" (list $ $service) }}
    - {{ $name }}-{{ $service }}.{{ $.Release.Namespace }}.svc
    {{- if eq $who "node" }}
    - "*.{{ include "varroa.host" (list $ "nodes") }}"
    # For kubectl port-forward.
    - localhost
    {{- end }}
    {{- range get $.Values.tls (print $who "Names") }}
    - {{ quote . }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
