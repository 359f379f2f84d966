# The jobs of cell-a, which hosts the tenant platform. This file is yours: the mite takes up an edit
# in about 2 s, and varroad dev writes the file again only if it is gone. See docs/guides/builds.md.
#
# "$VARROAD" dev call sends one request to the mite's API, as curl could; see docs/reference/mite.md.
- kind: folder
  name: platform
  items:
    # The Team platform exports this job to payments.
    - kind: pipeline
      name: release
      definition:
        script: |
          mkdir dist
          printf 'release %s, build %s\n' "$version" "$VARROA_BUILD_NUMBER" > dist/app.txt
          "$VARROAD" dev call summary text="released $version"
      exec:
        parameters: {version: "0.0.0"}
        # Listed with the run. To copy them too, give varroad dev the --blobs-* flags.
        artifacts: ["dist/**"]
        timeout: 10m
