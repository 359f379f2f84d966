{{- $v := .Values.seed }}
{{- if $v.from }}
{{- $node := printf "%s-recorder-%d" (include "varroa.name" .) (int $v.node) }}
{{- $restoring := eq $v.from "backup" -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "varroa.metadata" (list . "seed" "seed") | nindent 2 }}
spec:
  # It fails, and changes nothing, for as long as the node still has its directory open.
  backoffLimit: 5
  template:
    metadata:
      labels:
        {{- include "varroa.selector" (list . "seed") | nindent 8 }}
    spec:
      {{- include "varroa.pod" (list . .Values.recorder) | nindent 6 }}
      automountServiceAccountToken: false
      restartPolicy: Never
      containers:
        - name: seed
          {{- include "varroa.container" . | nindent 10 }}
          command: [/usr/local/bin/varroad, {{ ternary "restore" "recover" $restoring }}]
          args:
            - --data-dir=/var/lib/varroa/data
            {{- with $v.minToken }}
            - --min-token={{ int64 . }}
            {{- end }}
            {{- if $restoring }}
            {{- with .Values.recorder.logStore }}
            - --log-store={{ . }}
            {{- end }}
            - --id={{ $node }}
            - --force
            - /backups/{{ $v.file }}
            {{- end }}
          resources:
            {{- toYaml .Values.recorder.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/varroa}
            {{- if $restoring }}
            - {name: backups, mountPath: /backups, readOnly: true}
            {{- end }}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: data-{{ $node }}}
        {{- if $restoring }}
        - name: backups
          persistentVolumeClaim: {claimName: {{ quote .Values.backup.claimName }}}
        {{- end }}
{{- end }}
