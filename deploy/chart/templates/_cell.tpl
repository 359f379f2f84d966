{{/* The example cell's JCasC, but for the roles. */}}
{{- define "varroa.cellCasc" -}}
{{- $v := .Values.exampleCell -}}
# The mite's file has jenkins.authorizationStrategy. With jenkins.nodes here, a reload would delete other agents.
jenkins:
  # A build on the controller could read the mite's tokens.
  numExecutors: 0
  # Agents connect by WebSocket.
  slaveAgentPort: -1
  securityRealm:
    local:
      allowsSignup: false
      users:
        - id: admin
          password: ${trim:${readFile:/etc/varroa/jenkins/admin-password}}
security:
  queueItemAuthenticator:
    # builds.groovy comes first. Should it fail to load, builds get no rights rather than SYSTEM's.
    # Do not add "project", with which whoever configures a job picks its user.
    authenticators:
      - global:
          strategy: anonymousAuthorizationStrategy
unclassified:
  location:
    url: {{ $v.jenkinsURL | default (printf "http://%s.%s.svc.%s:8080/" $v.name .Release.Namespace .Values.clusterDomain) | quote }}
  # These are the trusted libraries.
  globalLibraries:
    libraries:
      - name: varroa
        defaultVersion: {{ quote ($v.library).version }}
        implicit: true
        # Or a pipeline could load any branch as trusted code.
        allowVersionOverride: false
        includeInChangesets: false
        retriever:
          modernSCM:
            libraryPath: jenkins/
            scm:
              git:
                remote: {{ quote ($v.library).repository }}
{{- end }}
