#!/bin/sh
# Stands in for a deployment that must never run twice at once. Start it under the lock:
#
#   varroactl --tenant payments locks run deploy-prod --owner platform -- examples/deploy.sh [SECONDS]
#
# A real one passes the token to whatever it changes, which refuses a token lower than the
# highest it has seen. That stops a holder that lost the lock and has not noticed yet.
set -eu

: "${VARROA_LOCK_TOKEN:?run this script under varroactl locks run}"

printf 'deploying under %s/%s with fencing token %s\n' \
	"$VARROA_LOCK_TENANT" "$VARROA_LOCK_NAME" "$VARROA_LOCK_TOKEN"
sleep "${1:-2}"
echo "deployed"
