apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: teams.varroa.dev
spec:
  group: varroa.dev
  scope: Cluster
  names: {kind: Team, listKind: TeamList, plural: teams, singular: team, categories: [varroa]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A tenant, and the jobs and locks that it shares.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                namespaces:
                  description: The team's namespaces.
                  type: array
                  items: {type: string}
                pipelines:
                  type: object
                  properties:
                    profile: {type: string}
                    agentNamespace: {type: string}
                    exports:
                      description: Each names either a job or locks, and its callers.
                      type: array
                      items:
                        type: object
                        properties:
                          job:
                            description: A glob over the team's job paths.
                            type: string
                          locks:
                            description: Globs over the bare names of the team's locks.
                            type: array
                            items: {type: string}
                          callers:
                            description: The tenants that may use them; at least one.
                            type: array
                            items: {type: string}
            status:
              type: object
              properties:
                observedGeneration:
                  description: The generation that the conditions describe.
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
