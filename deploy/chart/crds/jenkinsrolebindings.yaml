apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jenkinsrolebindings.varroa.dev
spec:
  group: varroa.dev
  scope: Cluster
  names: {kind: JenkinsRoleBinding, listKind: JenkinsRoleBindingList, plural: jenkinsrolebindings, singular: jenkinsrolebinding, categories: [varroa]}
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
          description: Gives a JenkinsRole to users and groups, on some controllers and objects.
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
                  description: The name of a JenkinsRole.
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
                controllerScope:
                  description: The default is every controller.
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
                jenkinsScope:
                  description: Selects objects within a controller.
                  type: object
                  properties:
                    type:
                      description: The default is Global.
                      type: string
                      enum: [Global, Folder, Pattern]
                    folder:
                      description: With type Folder, its full name.
                      type: string
                    propagate:
                      description: How far below the folder the binding reaches. The default is None.
                      type: string
                      enum: [None, Children, Subtree]
                    pattern:
                      description: With type Pattern, a regular expression over whole item names.
                      type: string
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
