"""Trigger calls that outgrow the AUX ring."""

from guest.results import Recording, counts, triggers

RUN = "tickwise run --source pt --buffer 16K"
CALLS = 1500


def test_a_call_of_several_rings_is_kept_whole(guest):
    recording = Recording(guest.run(f"{RUN} --trigger request --slowest 1 -- phases {CALLS}"))
    assert recording.rows("info")["trace_bytes"] > 2 * (16 << 10)
    calls = recording.calls("--call", "trigger")
    assert [(call["function"], call["flags"]) for call in triggers(calls)] == [
        ("request", "trigger")]
    assert counts(calls)["leaf"] == 4 * CALLS
    recording.check_against_perf()


def test_max_size_takes_the_middle_of_the_call(guest):
    recording = Recording(guest.run(
        f"{RUN} --trigger request --skip 1 --max-size 32K -- phases {CALLS}"))
    assert recording.path.stat().st_size <= 32 << 10
    [request] = triggers(recording.calls())
    assert "has-gap" in request["flags"] and "cut" not in request["flags"]
