{{- $v := .Values.exampleCell }}
{{- $hooks := (.Files.Glob "files/cell/*.groovy").AsConfig }}
{{- if $v.enabled -}}
# A Jenkins controller and its mite. Besides a Placement named {{ $v.name }} and the roles in roles/cell-a.yaml, it needs:
#   the Secret {{ $v.name }}-tls, with the certificate of the cell {{ $v.name }};
#   the Secret {{ $v.name }}-jenkins, with the keys "admin-password", for Jenkins's user admin, and "token",
#     which becomes the mite's API token and must be 11 followed by 32 hexadecimal digits;
#   the ConfigMap {{ $v.name }}-items, whose key "items.yaml" has the jobs' upstream triggers.
# The mite sets who may do what in Jenkins, and the pod waits until a binding gives the cell an administrator.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $v.name }}-casc
  namespace: {{ quote .Release.Namespace }}
data:
  jenkins.yaml: |
    {{- include "varroa.cellCasc" . | nindent 4 }}
---
# Jenkins runs these scripts once at each start, after JCasC.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $v.name }}-hooks
  namespace: {{ quote .Release.Namespace }}
data:
  {{- $hooks | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ quote $v.name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  selector: {varroa.dev/cell: {{ quote $v.name }}}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ quote $v.name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  replicas: 1
  serviceName: {{ quote $v.name }}
  selector:
    matchLabels: {varroa.dev/cell: {{ quote $v.name }}}
  template:
    metadata:
      labels: {varroa.dev/cell: {{ quote $v.name }}}
      annotations:
        # Jenkins does not watch its ConfigMaps, so a change of them must replace the pod.
        varroa.dev/config-hash: {{ print (include "varroa.cellCasc" .) $hooks | sha256sum | trunc 16 | quote }}
    spec:
      {{- /* Jenkins's image has an account for this user. */}}
      {{- include "varroa.pod" (list . (dict "runAsUser" 1000)) | nindent 6 }}
      automountServiceAccountToken: false
      # As a sidecar, the mite starts before Jenkins and stops after it, so builds can release their locks.
      initContainers:
        - name: mite
          restartPolicy: Always
          {{- include "varroa.container" . | nindent 10 }}
          command: [/usr/local/bin/varroad, mite]
          # It listens on loopback alone, where no probe can reach it.
          args:
            - --cell={{ $v.name }}
            # The operator frees this instance's locks once no pod has this UID.
            - --instance=$(POD_UID)
            - --listen=127.0.0.1:7480
            - --token-file=/var/run/varroa/token
            - --endpoints={{ include "varroa.host" (list . "gateway") }}:7400
            {{- include "varroa.tlsFlags" . | nindent 12 }}
            - --driver=jenkins
            - --jenkins-url=http://127.0.0.1:8080
            - --jenkins-user=varroa-mite
            - --jenkins-build-user=varroa-build
            - --jenkins-token-file=/etc/varroa/jenkins/token
            - --items=/etc/varroa/items/items.yaml
            - --casc-file=/var/run/casc/varroa-roles.yaml
            - --log-format=json
          env:
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            # Lists of locks show these as the pod of each build's holds.
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          volumeMounts:
            - {name: token, mountPath: /var/run/varroa}
            - {name: casc, mountPath: /var/run/casc}
            # The cell's key is not mounted where builds could read it.
            - {name: tls, mountPath: /etc/varroa/tls, readOnly: true}
            - {name: jenkins, mountPath: /etc/varroa/jenkins, readOnly: true}
            - {name: items, mountPath: /etc/varroa/items, readOnly: true}
        {{- with $v.plugins }}
        # The image copies the plugins from this folder into Jenkins's home.
        - name: plugins
          image: {{ quote $v.jenkinsImage }}
          {{- include "varroa.restricted" $ | nindent 10 }}
          command: [jenkins-plugin-cli, --war, /usr/share/jenkins/jenkins.war, --plugins]
          args: {{ toJson . }}
          env:
            - {name: CACHE_DIR, value: /tmp/plugin-cache}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          volumeMounts:
            - {name: plugins, mountPath: /usr/share/jenkins/ref/plugins}
            - {name: tmp, mountPath: /tmp}
        {{- end }}
        # Jenkins must not start before its roles are written: the mite would have no right to reload them.
        - name: await-roles
          image: {{ quote $v.jenkinsImage }}
          {{- include "varroa.restricted" . | nindent 10 }}
          command: [sh, -c, "until [ -s /var/run/casc/varroa-roles.yaml ]; do sleep 1; done"]
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          volumeMounts:
            - {name: casc, mountPath: /var/run/casc, readOnly: true}
      containers:
        - name: jenkins
          image: {{ quote $v.jenkinsImage }}
          {{- include "varroa.restricted" . | nindent 10 }}
          env:
            - {name: VARROA_MITE_URL, value: "http://127.0.0.1:7480"}
            - {name: VARROA_MITE_TOKEN_FILE, value: /var/run/varroa/token}
            - {name: VARROA_JENKINS_USER, value: varroa-mite}
            - {name: VARROA_JENKINS_TOKEN_FILE, value: /etc/varroa/jenkins/token}
            - {name: CASC_JENKINS_CONFIG, value: "/etc/varroa/casc/jenkins.yaml,/var/run/casc/varroa-roles.yaml"}
            # Without its password, Jenkins stops and says so.
            - {name: CASC_STRICT_SECRET_RESOLUTION, value: "true"}
            # The wizard would replace the roles. The rest switch on permissions that the mite and the builds need.
            - name: JAVA_OPTS
              value: >-
                -Djenkins.install.runSetupWizard=false
                -Djenkins.security.ManagePermission=true
                -Djenkins.security.SystemReadPermission=true
                -Dcom.cloudbees.plugins.credentials.UseItemPermission=true
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /login, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          volumeMounts:
            - {name: home, mountPath: /var/jenkins_home}
            - {name: tmp, mountPath: /tmp}
            - {name: token, mountPath: /var/run/varroa, readOnly: true}
            - {name: casc, mountPath: /var/run/casc, readOnly: true}
            - {name: settings, mountPath: /etc/varroa/casc, readOnly: true}
            - {name: hooks, mountPath: /var/jenkins_home/init.groovy.d, readOnly: true}
            - {name: jenkins, mountPath: /etc/varroa/jenkins, readOnly: true}
            {{- if $v.plugins }}
            - {name: plugins, mountPath: /usr/share/jenkins/ref/plugins, readOnly: true}
            {{- end }}
      volumes:
        {{- if $v.plugins }}
        - {name: plugins, emptyDir: {}}
        {{- end }}
        - name: settings
          configMap: {name: {{ $v.name }}-casc}
        - name: hooks
          configMap: {name: {{ $v.name }}-hooks}
        - {name: token, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        - {name: casc, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: items
          configMap: {name: {{ $v.name }}-items}
        {{- include "varroa.secretVolume" (list "tls" (print $v.name "-tls")) | nindent 8 }}
        {{- include "varroa.secretVolume" (list "jenkins" (print $v.name "-jenkins")) | nindent 8 }}
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
{{- end }}
