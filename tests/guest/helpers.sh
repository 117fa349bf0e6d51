# shellcheck shell=dash
# Comes before every script that a test runs in the guest.

# Waits until a command succeeds.
await() {
	local tries=0
	until "$@" 2>/dev/null; do
		tries=$((tries + 1))
		[ "$tries" -lt 2000 ] || { echo "gave up waiting for: $*" >&2 && return 1; }
		usleep 30000
	done
}

