apiVersion: v2
name: varroa
description: The Varroa recorder, its gateway and its operator
type: application
version: 0.1.0
appVersion: 0.1.0
# For a preStop that sleeps with no shell, and for sidecars that outlast their pod's main container.
kubeVersion: ">=1.30.0-0"
