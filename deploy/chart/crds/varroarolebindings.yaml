apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: varroarolebindings.varroa.dev
spec:
  group: varroa.dev
  scope: Cluster
  names: {kind: VarroaRoleBinding, listKind: VarroaRoleBindingList, plural: varroarolebindings, singular: varroarolebinding, categories: [varroa]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Role, type: string, jsonPath: .spec.roleRef}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Gives a VarroaRole to users and groups.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [roleRef]
              properties:
                roleRef:
                  description: The name of a VarroaRole.
                  type: string
                subjects:
                  description: Who gets the role.
                  type: array
                  items:
                    type: object
                    required: [kind, name]
                    properties:
                      kind: {type: string, enum: [User, Group]}
                      name: {type: string}
                scope:
                  description: Either cells or tenants. The default is the whole fleet.
                  type: object
                  properties:
                    namespaces:
                      description: Selects cells by the namespaces of their Placements.
                      type: array
                      items: {type: string}
                    controllerSelector:
                      description: Selects cells by the labels of their Placements.
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: {type: string}
                              operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                              values:
                                type: array
                                items: {type: string}
                    tenants:
                      description: Selects tenants. Such a binding is not copied to hives.
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string}
                          jobs:
                            description: Globs over the tenant's job paths. The default is all.
                            type: array
                            items: {type: string}
            status:
              type: object
              properties:
                observedGeneration:
                  description: The generation that the entries of federation describe.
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
                  description: The outcome on each hive.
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
