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

fails() {
	! "$@" >/dev/null
}

# Each PT event holds a reference to the module.
pt_is_open() {
	grep -qsv '^0$' /sys/module/intel_pt_standin/refcnt
}

nothing_is_traced() {
	! pt_is_open && grep -q '^TracerPid:.0$' "/proc/$1/status"
}

snapshots_reach() {
	[ "$(tickwise snapshots --format csv | wc -l)" -gt "$1" ]
}
