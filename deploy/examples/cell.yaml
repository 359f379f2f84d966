---
# Source: varroa/templates/cell.yaml
# A Jenkins controller and its mite. Besides a Placement named cell-a, it needs:
#   the Secret cell-a-tls, with the certificate of the cell cell-a;
#   the Secret cell-a-jenkins, whose key "token" is the API token of Jenkins's user varroa-mite;
#   the ConfigMap cell-a-items, whose key "items.yaml" has the jobs' upstream triggers.
# Jenkins's image needs the configuration-as-code and role-strategy plugins, and the varroa library.
# The mite sets who may do what in Jenkins, and the pod waits until a binding gives the cell an administrator.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: "cell-a"
  namespace: "varroa"
spec:
  replicas: 1
  serviceName: "cell-a"
  selector:
    matchLabels: {varroa.dev/cell: "cell-a"}
  template:
    metadata:
      labels: {varroa.dev/cell: "cell-a"}
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      automountServiceAccountToken: false
      # As a sidecar, the mite starts before Jenkins and stops after it, so builds can release their locks.
      initContainers:
        - name: mite
          restartPolicy: Always
          image: "varroa-recorder:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          command: [/usr/local/bin/varroad, mite]
          # It listens on loopback alone, where no probe can reach it.
          args:
            - --cell=cell-a
            # The operator frees this instance's locks once no pod has this UID.
            - --instance=$(POD_UID)
            - --listen=127.0.0.1:7480
            - --token-file=/var/run/varroa/token
            - --endpoints=varroa-gateway.varroa.svc.cluster.local:7400
            - --tls-cert=/etc/varroa/tls/tls.crt
            - --tls-key=/etc/varroa/tls/tls.key
            - --tls-ca=/etc/varroa/tls/ca.crt
            - --driver=jenkins
            - --jenkins-url=http://127.0.0.1:8080
            - --jenkins-user=varroa-mite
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
        # Jenkins must not start before its roles are written: the mite would have no right to reload them.
        - name: await-roles
          image: "jenkins/jenkins:lts"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          command: [sh, -c, "until [ -s /var/run/casc/varroa-roles.yaml ]; do sleep 1; done"]
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          volumeMounts:
            - {name: casc, mountPath: /var/run/casc, readOnly: true}
      containers:
        - name: jenkins
          image: "jenkins/jenkins:lts"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          env:
            - {name: VARROA_MITE_URL, value: "http://127.0.0.1:7480"}
            - {name: VARROA_MITE_TOKEN_FILE, value: /var/run/varroa/token}
            - {name: CASC_JENKINS_CONFIG, value: /var/run/casc}
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          volumeMounts:
            - {name: home, mountPath: /var/jenkins_home}
            - {name: tmp, mountPath: /tmp}
            - {name: token, mountPath: /var/run/varroa, readOnly: true}
            - {name: casc, mountPath: /var/run/casc, readOnly: true}
      volumes:
        - {name: token, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        - {name: casc, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: items
          configMap: {name: cell-a-items}
        - name: tls
          secret: {secretName: "cell-a-tls", defaultMode: 288} # 0440
        - name: jenkins
          secret: {secretName: "cell-a-jenkins", defaultMode: 288} # 0440
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
