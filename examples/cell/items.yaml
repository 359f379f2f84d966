# The jobs of a cell that hosts the tenants platform and payments; see docs/guides/builds.md.
- kind: folder
  name: platform
  items:
    - kind: pipeline
      name: release
      definition:
        # With --driver exec, a shell runs this.
        script: |
          mkdir dist
          echo "release $version, build $VARROA_BUILD_NUMBER" > dist/app.txt
      exec:
        parameters: {version: "0.0.0"}
        artifacts: ["dist/**"]
        timeout: 10m

- kind: folder
  name: payments
  items:
    # Starts after each successful release, once platform exports that job to payments.
    - kind: pipeline
      name: integration
      triggers:
        - varroaUpstream:
            tenant: platform
            job: release
            result: SUCCESS
      definition:
        script: echo integration
