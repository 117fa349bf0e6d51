"""Causes outside the code: with tracepoints under `probe`, and without them under `pt`."""

import re

from guest.results import Recording

MOUNT = "mount -t tracefs tracefs /sys/kernel/tracing"
UNMOUNT = "umount /sys/kernel/tracing 2>/dev/null || true"


def fields(row, names):
    return tuple(row[name] for name in names.split())


def causes(job, name, names):
    """Of the planted call. Emulation adds delays of its own, so their order is not tested."""
    return [fields(row, names)
            for row in Recording(job, name).rows("explain", "handle", "--call", "trigger")]


def test_tracepoints_name_the_system_call_the_waker_and_the_preempter(guest):
    job = guest.run(f"""
        for cause in trim mutex preemption; do
            tickwise run --source probe --trigger handle --skip 6 -o $cause.data \\
                --event syscalls:sys_enter_brk -- planted $cause 8 >$cause.tid
        done
        {UNMOUNT}
    """, uid=0, as_root=MOUNT)
    assert ("kernel", "free", "brk") in causes(job, "trim.data", "kind function detail")
    calls = Recording(job, "trim.data").calls("--call", "trigger")
    assert {row["detail"] for row in calls if row["function"] == "[kernel]"} == {"brk"}
    assert calls[0]["syscalls:sys_enter_brk"] == 1
    assert "sys_enter_brk" in Recording(job, "trim.data").perf("script", "-F", "event")

    assert ("blocked", "futex", int(job.read("mutex.tid")), "rebuild_table", False) in causes(
        job, "mutex.data", "detail system_call waker_tid waker_function inferred")
    assert ("preempted", int(job.read("preemption.tid")), False) in causes(
        job, "preemption.data", "detail preempter_tid inferred")


def test_pt_counts_faults_and_names_system_calls_from_the_code(guest):
    job = guest.run("""
        export LD_BIND_NOW=1
        tickwise run --source pt --region handle --skip 3 -- planted faults 4
        tickwise run --source pt --region handle --skip 3 -o sleep.data -- planted sleep 4
        tickwise doctor >doctor
    """, as_root=UNMOUNT)
    recording = Recording(job)
    # The stand-in notices a fault only when it is over, so the first may precede the call of touch.
    faults = {row["function"]: row["page_faults"] for row in recording.calls()}
    assert faults["handle"] == 256 and faults["touch"] >= 255
    recording.check_against_perf()

    waits = [fields(row, "function detail") for row in Recording(job, "sleep.data").calls()]
    assert ("[kernel]", "clock_nanosleep") in waits and ("[off-cpu]", "blocked") in waits
    assert re.search(r"^tracepoints +no +tracefs is not mounted", job.read("doctor"), re.M)
