apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: varroaroles.varroa.dev
spec:
  group: varroa.dev
  scope: Cluster
  names: {kind: VarroaRole, listKind: VarroaRoleList, plural: varroaroles, singular: varroarole, categories: [varroa]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Jenkins role, type: string, jsonPath: .spec.jenkinsRoleRef}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A set of permissions on the recorder, and perhaps on Jenkins.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                apiRules:
                  description: Each allows its verbs on its resources. A star stands for all.
                  type: array
                  items:
                    type: object
                    required: [resources, verbs]
                    properties:
                      resources:
                        type: array
                        items: {type: string}
                      verbs:
                        type: array
                        items: {type: string}
                jenkinsRoleRef:
                  description: A Global JenkinsRole that the bindings of this role grant too.
                  type: string
                jenkinsPermissions:
                  description: Global Jenkins permissions, in place of jenkinsRoleRef.
                  type: array
                  items: {type: string}
            status:
              type: object
              properties:
                observedGeneration:
                  description: The generation at the last change of federation. It is no sign of health.
                  type: integer
                  format: int64
                conditions:
                  description: Ready says whether the recorder holds this object, or why it does not.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
                federation:
                  description: The hives that refuse to delete an earlier copy of the role.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [cluster]
                  items:
                    type: object
                    required: [cluster, state, reason]
                    properties:
                      cluster: {type: string}
                      state: {type: string, enum: [federated, skipped, failed]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
