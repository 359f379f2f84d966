# The jobs of cell-b, which hosts the tenants payments and search. This file is yours: the mite takes
# up an edit in about 2 s, and varroad dev writes the file again only if it is gone. See docs/guides/builds.md.
#
# "$VARROAD" dev call sends one request to the mite's API, as curl could; see docs/reference/mite.md.
- kind: folder
  name: payments
  items:
    # Starts after each successful release of platform's.
    - kind: pipeline
      name: integration
      triggers:
        - varroaUpstream: {tenant: platform, job: release, result: SUCCESS}
      definition:
        script: |
          "$VARROAD" dev call 'last-successful?tenant=platform&job=release'
          "$VARROAD" dev call summary text="tested the latest release"

    # Works under platform's lock deploy-prod. To see a queue, start two with --param seconds=60.
    - kind: pipeline
      name: deploy
      definition:
        script: |
          "$VARROAD" dev call lock requestId=deploy tenant=platform name=deploy-prod leaseMs:=660000 > lock.json
          token=$(sed -n 's/.*"token": *\([0-9]*\).*/\1/p' lock.json)
          sleep "$seconds"
          "$VARROAD" dev call lock/release requestId=deploy
          "$VARROAD" dev call summary text="deployed with fencing token $token"
      exec:
        parameters: {seconds: "0"}
        # Shorter than the lease, so the job need not renew it.
        timeout: 10m

- kind: folder
  name: search
  items:
    - kind: pipeline
      name: index
      definition:
        script: echo "indexed in build $VARROA_BUILD_NUMBER"
