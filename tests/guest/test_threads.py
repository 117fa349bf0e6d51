"""Threads, attaching, and the program's safety."""

import re

from guest.results import Recording, counts, triggers

RUN = "tickwise run --source pt"
ATTACH = "tickwise attach --source pt"

START_SERVER = """
    server >output &
    server=$!
    await test -e ready
"""
STOP_SERVER = """
    await nothing_is_traced $server
    touch stop
    wait $server
"""


def test_a_thread_born_after_attach_fires_with_its_own_history(guest):
    job = guest.run(f"""
        {START_SERVER}
        {ATTACH} --trigger fire $server 2>notes &
        await grep -q recording notes
        touch spawn
        wait $!
        {STOP_SERVER}
    """)
    recording = Recording(job)
    [trigger] = triggers(recording.calls())
    assert trigger["function"] == "fire" and trigger["tid"] != trigger["pid"]
    own = counts(recording.calls("--thread", trigger["tid"]))
    assert (own["worker"], own["prepare"], own["add"], own["handle"]) == (1, 5, 1, 0)
    assert job.read("output") == "right\n"
    recording.check_against_perf()


def test_64_threads_keep_their_own_histories_in_an_ordinary_users_memory(guest):
    job = guest.run(f"ulimit -l 8192; {RUN} --trigger-entry all_there -- crowd 64")
    assert "shrank from 4 MiB to 128 KiB" in job.stderr
    assert "not traced" not in job.stderr
    by_thread = {}
    for row in Recording(job).calls():
        if row["function"].startswith("own_"):
            by_thread.setdefault((row["tid"], row["thread"]), []).append(row["function"])
    assert len(by_thread) == 64
    for (_, name), functions in by_thread.items():
        assert set(functions) == {name}
        # The first call may fall into the moment in which a running thread's ring is replaced.
        assert len(functions) in (19, 20)
    assert sum(map(len, by_thread.values())) >= 64 * 20 - 5


def test_threads_past_the_budget_are_listed_as_untraced(guest):
    job = guest.run(f"ulimit -l 128; {RUN} -- crowd 8",
                    as_root="echo 0 >/proc/sys/kernel/perf_event_mlock_kb")
    # Four of the smallest rings, of 28 KiB each, fit.
    assert re.search("5 threads were not traced: .* locked memory", job.stderr)
    assert job.stdout == "done\n"
    assert list(counts(Recording(job).calls()).values()).count(20) >= 1


def test_100_snapshots_in_a_row_leak_nothing(guest):
    # Either limit would stop it, or shrink its ring, after a few leaks.
    job = guest.run(f"""
        ulimit -n 40
        ulimit -l 0
        {RUN} --buffer 512K --trigger handle --max-snapshots 100 -- server 100
    """)
    assert job.stdout == "right\n" and not re.search("shrank|not traced", job.stderr)
    recording = Recording(job)
    assert [int(row["arg0"], 0) for row in recording.rows("snapshots")] == list(range(1, 101))
    calls = recording.calls()
    assert [row["snapshot"] for row in triggers(calls)] == list(range(1, 101))
    assert counts(calls)["add"] == 300


def test_100_attaches_leave_nothing_behind(guest):
    job = guest.run(f"""
        {START_SERVER}
        state() {{ cat /proc/$server/maps; ls /proc/$server/fd /proc/$server/task; }}
        state >before
        for round in $(seq 100); do
            {ATTACH} --buffer 64K --trigger handle $server
        done
        state >after
        {STOP_SERVER}
        await fails pidof tickwise
    """, timeout=600)
    assert job.read("output") == "right\n" and job.read("before") == job.read("after")
    assert counts(Recording(job).calls("--call", "trigger"))["add"] == 3


def test_the_program_and_finished_snapshots_survive_kill_9(guest):
    job = guest.run(f"""
        {RUN} --buffer 64K --trigger handle --max-snapshots 100000 -- server >output &
        await snapshots_reach 3
        kill -KILL $!
        await nothing_is_traced $(pidof server)
        touch stop
        await test -s output
    """)
    assert job.read("output") == "right\n"
    recording = Recording(job)
    finished = len(recording.rows("snapshots"))
    assert finished >= 3 and len(triggers(recording.calls())) >= 3
