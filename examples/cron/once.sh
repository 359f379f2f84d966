#!/bin/sh
# Runs a job once in each period, although cron starts it on several hosts. Give each host the same line:
#
#   0 * * * * VARROA_TENANT=payments /opt/once.sh hourly-report 3600 /opt/report.sh
#
# A lock alone is not enough: a quick job has ended, and released the lock, before a host whose clock is behind asks
# for it. So the lock's value keeps the start time of the last run that succeeded, and a host skips the job if that
# was less than half a period before its own start. The hosts' clocks and start times may differ by up to that much.
#
# If the job fails or its host dies, a host that waits or starts later runs it again. For a job that must never run
# twice, even in part, set the value before the job, and take --free-on-expiry off.
set -eu

fail() {
	printf 'once.sh: %s\n' "$1" >&2
	exit 2
}

is_number() {
	case $1 in '' | 0* | *[!0-9]*) return 1 ;; esac
}

if [ "${1:-}" != --locked ]; then
	[ $# -ge 3 ] || fail "usage: once.sh LOCK PERIOD_IN_SECONDS COMMAND [ARGUMENT...]"
	is_number "$2" || fail "the period must be a number of seconds, such as 3600"
	# The time is read before the wait, which lasts as long as the job does on another host.
	exec varroactl locks run --lock="$1" --free-on-expiry --timeout "$2s" -- sh "$0" --locked "$(date +%s)" "$@"
fi

start=$2 lock=$3 period=$4
shift 4

last=$(varroactl locks value get -- "$lock")
if [ -n "$last" ]; then
	is_number "$last" || fail "the value of $lock is not a time; is the lock used for something else?"
	# Otherwise one run with a clock far ahead would stop the job in silence until that time.
	[ $((last - start)) -le $((2 * period)) ] || fail "the last run of $lock is dated in the future; check the clocks"
	[ $((2 * (start - last))) -ge "$period" ] || exit 0
fi

"$@"
# This is refused if the lock has been lost meanwhile.
varroactl locks value set -- "$lock" "$start" >/dev/null
