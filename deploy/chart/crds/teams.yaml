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
          description: A tenant, the jobs and locks that it shares, and its pools and policies.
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
                locks:
                  description: The team's pools and policies. They need a recorder of format 2.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                    - rule: "size(dyn(self)) == (has(self.pools) ? 1 : 0) + (has(self.policies) ? 1 : 0)"
                      message: a field is blank or unknown; the fields are pools, policies
                  properties:
                    pools:
                      description: Sets of locks of which a caller can ask for any. Each has either members or a size.
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string}
                          size:
                            description: Stands for the members NAME-1 to NAME-size.
                            type: integer
                            format: int32
                            minimum: 0
                          members:
                            description: Free members are given out in this order.
                            type: array
                            items:
                              type: object
                              required: [name]
                              properties:
                                name:
                                  description: The bare name of one of the team's locks.
                                  type: string
                                description: {type: string}
                                labels:
                                  description: What a selector chooses by.
                                  type: object
                                  additionalProperties: {type: string, nullable: true}
                                properties:
                                  description: What the holder is told, such as an address.
                                  type: object
                                  additionalProperties: {type: string, nullable: true}
                    policies:
                      description: Limits on how locks are taken. All that match a lock apply.
                      type: array
                      items:
                        type: object
                        required: [locks]
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                          - rule: >-
                              size(dyn(self)) == 1 + (has(self.modes) ? 1 : 0) + (has(self.maxPriority) ? 1 : 0)
                              + (has(self.freeOnExpiry) ? 1 : 0) + (has(self.warnAfter) ? 1 : 0) + (has(self.maxHold) ? 1 : 0)
                            message: a field is blank or unknown; the fields are
                              locks, modes, maxPriority, freeOnExpiry, warnAfter, maxHold
                        properties:
                          locks:
                            description: Globs over the bare names of the team's locks.
                            type: array
                            items: {type: string}
                          modes:
                            description: The modes that callers may ask for.
                            type: array
                            nullable: true
                            items: {type: string, enum: [exclusive, shared, counted]}
                          maxPriority:
                            description: The highest priority of another tenant.
                            type: integer
                            nullable: true
                            format: int32
                          freeOnExpiry:
                            description: If false, no caller may ask for it.
                            type: boolean
                            nullable: true
                          warnAfter:
                            description: A duration, such as 30m. A longer hold is reported as overdue.
                            type: string
                            nullable: true
                          maxHold:
                            description: A duration, such as 4h or 7d. No renew extends a hold past it.
                            type: string
                            nullable: true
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
