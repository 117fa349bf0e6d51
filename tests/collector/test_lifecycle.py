"""How recordings start and end, and that the program survives each way of ending."""

import os
import resource
import select
import signal
from pathlib import Path

import pytest

from collector.stepping import (ask, assert_flow_equals_perfs, attached, call_counts, column,
                                first_arguments, fixture, serving, started, status_field, step,
                                wait_until)
from support import TICKWISE, rows, run, tickwise

HAS_PT = Path("/sys/bus/event_source/devices/intel_pt").exists()
FAST = "--region getuid"  # steps next to nothing


def test_the_status_is_the_commands(data, tmp_path):
    step(data, FAST, "sh", "-c", "exit 42", status=42)
    step(data, FAST, "sh", "-c", "kill -TERM $$", status=128 + 15)
    data.write_text("earlier")
    assert "No such file" in step(data, "", tmp_path / "absent", status=127).stderr
    assert "denied" in step(data, "", data, status=126).stderr
    assert data.read_text() == "earlier"


def test_the_program_inherits_what_we_did(data):
    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))

    for command in (["grep", "-E", "^Sig(Blk|Ign)|^Cpus_allowed:|^NSpgid", "/proc/self/status"],
                    ["cat", "/proc/self/limits", "-"], ["ls", "/proc/self/fd"]):
        options = dict(preexec_fn=prepare, input="some input")
        assert step(data, FAST, *command, **options).stdout == run(*command, **options).stdout


@pytest.mark.parametrize("options, words", [
    ("--slower-than 5insn", "needs a trigger"),
    ("--trigger f --slower-than 5us", "instructions"),
    ("--region f --trigger g", "does not go with"),
    ("--only f", "cannot honour --only"),
    ("--timing light", "cannot honour --timing"),
    ("--every 0s", "is zero"),
    ("--buffer 100", "too small"),
])
def test_options_that_cannot_be_honoured_are_refused(data, options, words):
    done = step(data, options, "echo", "ran", status=2)
    assert words in done.stderr and not done.stdout and not data.exists()


def test_an_output_that_cannot_be_created_stops_the_command(tmp_path):
    done = step(tmp_path / "absent/t.data", FAST, "echo", "ran", status=125)
    assert "absent" in done.stderr and not done.stdout


def test_a_full_disk_spares_the_program_and_earlier_snapshots(data, calls):
    step(data, "--region work --max-snapshots 3", calls, "rounds", *[1] * 50)
    limit = data.stat().st_size
    done = step(data, "--region work", calls, "rounds", *[1] * 50, status=125,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert "t.data" in done.stderr and done.stdout.startswith("0x")
    # The last snapshot may be cut off before the record of its arguments.
    assert column("arg0", "snapshots", data)[:3] == ["0x1", "0x2", "0x3"]


def test_max_size_stops_the_recording_and_not_the_program(data, calls):
    done = step(data, "--full --trigger-entry printf --max-size 16K", calls, "recursion", 30)
    assert "--max-size" in done.stderr
    assert 8192 < data.stat().st_size <= 16384
    assert_flow_equals_perfs(data)


def test_duration_stops_the_recording_and_not_the_program(data, calls):
    done = step(data, "--duration 50ms --trigger work", calls, "rounds", 300_000_000)
    assert done.stdout.startswith("0x")
    assert column("reason", "snapshots", data) == ["duration"]


def test_a_worker_born_after_attach_fires_with_its_own_history(data, server):
    with serving(server) as process, attached(process.pid, data, "--trigger work") as recorder:
        assert ask(process, 2, 10) == 30
        assert recorder.wait(60) == 0
        assert status_field(process.pid, "TracerPid") == "0"
    snapshot, = rows("snapshots", data)
    assert snapshot["tid"] != snapshot["pid"] == process.pid
    assert call_counts(data, "--thread", snapshot["tid"])["serve"] == 1
    assert_flow_equals_perfs(data)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_attach_with_a_snapshot(data, server, number):
    with serving(server) as process, attached(process.pid, data, "--trigger churn") as recorder:
        ask(process, 1, 1)
        recorder.send_signal(number)
        assert recorder.wait(60) == 4
    assert column("reason", "snapshots", data) == ["signal"]
    assert call_counts(data)["work"] == 1


def test_under_nohup_a_hangup_does_not_end_the_recording(data, server):
    with (serving(server) as process,
          attached(process.pid, data, "--trigger work", under=["nohup"]) as recorder):
        recorder.send_signal(signal.SIGHUP)
        ask(process, 0, 0)
        ask(process, 1, 1)
        assert recorder.wait(60) == 0
    assert column("reason", "snapshots", data) == ["trigger"]


def test_sigusr2_takes_a_snapshot_and_recording_goes_on(data, server):
    with serving(server) as process, attached(process.pid, data, "--trigger work") as recorder:
        ask(process, 0, 0)
        size = data.stat().st_size
        recorder.send_signal(signal.SIGUSR2)
        wait_until(lambda: data.stat().st_size > size + 100)
        ask(process, 1, 1)
        assert recorder.wait(60) == 0
    assert column("reason", "snapshots", data) == ["signal", "trigger"]


def test_run_lets_the_program_finish_after_a_signal(data, server):
    with serving(TICKWISE, "run", "--source", "step", "-o", data, "--trigger", "churn",
                 server) as process:
        process.send_signal(signal.SIGTERM)
        assert any("waiting for the program" in line for line in process.stderr)
        assert ask(process, 1, 1000000) == 1000000
    assert column("reason", "snapshots", data) == ["signal"]


def test_ctrl_c_reaches_the_program_too(data, server):
    with started(TICKWISE, "run", "--source", "step", "-o", data, "--trigger", "churn", server,
                 start_new_session=True) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 128 + signal.SIGINT
    assert column("reason", "snapshots", data) == ["signal"]


def test_ctrl_z_stops_both_and_fg_carries_on(data, server):
    with serving(TICKWISE, "run", "--source", "step", "-o", data, "--trigger", "work", server,
                 process_group=0) as process:
        os.killpg(process.pid, signal.SIGTSTP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        print(1, 1, file=process.stdin)
        assert select.select([process.stdout], [], [], 0.2)[0] == []
        os.killpg(process.pid, signal.SIGCONT)
        assert process.stdout.readline() == "1\n"
    assert column("reason", "snapshots", data) == ["trigger"]


@pytest.mark.parametrize("option", ["--trigger", "--region"])
def test_the_program_survives_kill_9(data, server, option):
    with serving(server, "busy") as process:
        with attached(process.pid, data, f"{option} work --max-snapshots 9") as recorder:
            ask(process, 2, 1)
            ask(process, 1, 1)
            print(1, 2000000, file=process.stdin)
            wait_until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) == 4)
            recorder.kill()
        assert int(process.stdout.readline()) == 2000004
    assert first_arguments(data)[:2] == [1, 2]


def test_a_hundred_attaches_do_no_harm(data, server):
    with serving(server, "busy") as process:
        files = os.listdir(f"/proc/{process.pid}/fd")
        for turn in range(100):
            option = "--region" if turn % 2 else "--trigger"
            tickwise("attach", "--source", "step", "-o", data, option, "churn",
                     "--max-snapshots", 1, process.pid)
        assert ask(process, 1, 1) == 1
        assert os.listdir(f"/proc/{process.pid}/fd") == files
    assert len(rows("snapshots", data)) == 1


def test_a_stopped_program_stays_stopped(data, server):
    with serving(server) as process:
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: status_field(process.pid, "State") == "T")
        tickwise("attach", "--source", "step", "-o", data, "--duration", "20ms", process.pid)
        wait_until(lambda: status_field(process.pid, "State") == "T")
        process.send_signal(signal.SIGCONT)
    assert rows("info", data)["instructions"] == 0


def test_the_padding_of_a_title_is_no_part_of_the_command(data, server):
    with serving(server, "", "title", "", "") as process:
        tickwise("attach", "--source", "step", "-o", data, "--duration", "20ms", process.pid)
    assert f"{server} '' title\n" in tickwise("info", data).stdout


def test_a_deleted_program_is_still_decoded(data, tmp_path):
    program = tmp_path / "gone"
    program.write_bytes(fixture("server.c", "-Wl,--build-id=none").read_bytes())
    program.chmod(0o700)
    with serving(program) as process:
        program.unlink()
        with attached(process.pid, data, "--region work --max-snapshots 1") as recorder:
            ask(process, 1, 1)
            assert recorder.wait(60) == 0
    assert column("function", "calls", data, "--strict") == ["work"]


def test_attach_refuses_what_it_cannot_trace(data, server):
    assert "not a pid" in tickwise("attach", "nginx", status=2).stderr
    assert "2147483647" in tickwise("attach", "--source", "step", 2**31 - 1, status=125).stderr
    with serving(server) as process, attached(process.pid, data, "--region work"):
        done = tickwise("attach", "--source", "step", "-o", data, process.pid, status=125)
        assert "already" in done.stderr


@pytest.mark.skipif(HAS_PT, reason="this machine has Intel PT")
def test_without_pt_run_uses_probes_and_attach_asks(data, server):
    done = tickwise("run", "-o", data, server, input="")
    assert "using --source probe" in done.stderr
    assert rows("info", data)["source"] == "probe"
    with serving(server) as process:
        done = tickwise("attach", "--trigger", "work", process.pid, status=125)
        assert f"attach --trigger work {process.pid} --source probe" in done.stderr
        assert "--source probe --max-overhead 10" in done.stderr
