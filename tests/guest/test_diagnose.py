"""Each obstacle has its own words, the same from `doctor` as from `run` or `attach`."""

import re

import pytest

from support import tickwise

SYS_PTRACE, SYS_PERF_EVENT_OPEN = 101, 298
NO_ALLOWANCE = "echo 0 >/proc/sys/kernel/perf_event_mlock_kb"
CPU_WIDE_PT = """
    perf stat -C 0 -e intel_pt//u -o /dev/null sleep 1000 &
    await pt_is_open
"""
PMUS = "/sys/bus/event_source/devices"
HYBRID = f"""
    mount -t tmpfs none {PMUS}
    ln -s /sys/devices/intel_pt {PMUS}
    mkdir {PMUS}/cpu_core {PMUS}/cpu_atom
    echo 0 >{PMUS}/cpu_core/cpus
    echo 1 >{PMUS}/cpu_atom/cpus
"""
TIMINGS = ["precise", "balanced", "light"]

OBSTACLES = {
    "paranoid": (dict(paranoid=3), "", "perf_event_paranoid is 3", "perf_event_paranoid=2"),
    "locked memory": (dict(as_root=NO_ALLOWANCE), "ulimit -l 16;", "locked memory", "mlock_kb="),
    "busy": (dict(as_root=CPU_WIDE_PT), "", "in use by another tool", "stop the tool"),
    "no perf": ({}, f"sandbox {SYS_PERF_EVENT_OPEN}", "refuses perf_event_open", "seccomp"),
    "container": (dict(as_root="touch /.dockerenv"), f"sandbox {SYS_PTRACE}",
                  "this container refuses ptrace", "--cap-add SYS_PTRACE"),
    "ptrace scope": (dict(ptrace_scope=2), "", "ptrace_scope is 2", "ptrace_scope=0"),
    "no pt": (dict(as_root="rmmod intel_pt_standin"), "", "virtual machine", "bare-metal"),
}


def check_same_words(failure, doctor, cause, remedy):
    said, hint = (line.split(": ", 1)[1] for line in failure.splitlines()[-2:])
    assert cause in said and remedy in hint
    assert said in doctor and hint.split(". These work here")[0] in doctor


@pytest.mark.parametrize("name", OBSTACLES)
def test_run_fails_with_the_doctors_words(guest, name):
    settings, prefix, cause, remedy = OBSTACLES[name]
    job = guest.run(f"""
        {prefix} tickwise doctor || true
        {prefix} tickwise run --source pt -- server 1
    """, status=125, **settings)
    check_same_words(job.stderr, job.stdout, cause, remedy)
    assert not (job.folder / "ready").exists() and not (job.folder / "tickwise.data").exists()


def test_attach_fails_with_the_doctors_words(guest):
    job = guest.run("""
        tickwise doctor
        server &
        tickwise attach $!
    """, status=125, ptrace_scope=1)
    check_same_words(job.stderr, job.stdout, "ptrace_scope is 1", "ptrace_scope=0")


def test_attach_to_another_users_process_says_so(guest):
    assert "belongs to another user" in guest.run("tickwise attach 1", status=125).stderr


def test_the_default_buffer_shrinks_but_a_given_one_does_not(guest):
    job = guest.run("""
        ulimit -l 1024
        tickwise run --source pt -- server 1 2>shrunk
        tickwise doctor
        tickwise run --buffer 4M -- server 1
    """, status=125, as_root=NO_ALLOWANCE)
    assert "shrank from 4 MiB to 512 KiB" in job.read("shrunk")
    assert "512 KiB per thread" in job.stdout
    assert "locked memory" in job.stderr and "--buffer 512K fits" in job.stderr


def test_a_full_disk_spares_the_program(guest):
    job = guest.run("""
        tickwise run --source pt --trigger handle --max-snapshots 100 -o /small/x -- server 100
    """, status=125, as_root="mkdir -p /small; mount -t tmpfs -o size=16k,mode=777 none /small")
    assert "No space left on device" in job.stderr and "free some space" in job.stderr
    assert job.stdout == "right\n"


def test_doctor_finds_pt_and_run_chooses_it(guest):
    job = guest.run("""
        tickwise doctor
        tickwise run -- server 1
        tickwise info --format csv
        fails tickwise run --kernel -- server 1
    """)
    check_same_words(job.stderr, job.stdout, "CAP_SYS_RAWIO", "sudo")
    # An ordinary user has no tracepoints, and the guest has no PMU.
    assert "hint" not in job.stdout.split("\ntracepoints")[0]
    assert "`tickwise run` uses pt" in job.stdout
    assert "\npt,ns," in job.stdout


def costs(report):
    """The self-test's table: core, timing, overflows a MiB, trace rate and slowdown."""
    row = r"^(\S+) +(\w+) +\d+ +([\d.]+) +[\d.]+ +([\d.]+) +(-?\d+)% +ok$"
    return re.findall(row, report, re.M)


def test_the_self_test_passes_and_gives_each_settings_cost(guest):
    report = guest.run("tickwise doctor --self-test", ptrace_scope=1).stdout
    assert "FAIL" not in report and "All checks passed" in report
    assert [row[:2] for row in costs(report)] == [("core", timing) for timing in TIMINGS]
    for _, _, overflows, rate, slowdown in costs(report):
        # The stand-in traps at every branch, and never overflows.
        assert float(overflows) == 0 and float(rate) > 0 and int(slowdown) > 100


def test_the_self_test_tries_each_kind_of_core_with_the_settings_that_it_has(guest):
    job = guest.run("tickwise doctor --self-test", broadwell=True, as_root=HYBRID)
    guest.run("true", broadwell=True, as_root=f"umount {PMUS}")
    assert "P-core (CPU 0)" in job.stdout and "E-core (CPU 1)" in job.stdout
    assert [row[:2] for row in costs(job.stdout)] == [("P-core", "light"), ("E-core", "light")]


def test_without_pt_the_working_sources_are_named(tmp_path):
    if "uses pt" in tickwise("doctor").stdout:
        pytest.skip("this machine has Intel PT")
    failure = tickwise("run", "--source", "pt", "true", status=125, cwd=tmp_path).stderr
    check_same_words(failure, tickwise("doctor").stdout, "", "--source probe")
    assert "--source step" in failure
    assert tickwise("doctor", "--self-test", status=1).stderr.splitlines()[0] in failure
