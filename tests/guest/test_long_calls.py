"""Trigger calls that outgrow the AUX ring."""

from guest.results import Recording, counts, triggers

# The stand-in fills this in about 200 ms, which is how late a busy machine may let tickwise be.
RUN = "tickwise run --source pt --buffer 64K"
CALLS = 6000


def test_a_call_of_several_rings_is_kept_whole(guest):
    recording = Recording(guest.run(f"{RUN} --trigger request --slowest 1 -- phases {CALLS}"))
    assert recording.rows("info")["trace_bytes"] > 2 * (64 << 10)
    calls = recording.calls("--call", "trigger")
    assert [(call["function"], call["flags"]) for call in triggers(calls)] == [
        ("request", "trigger")]
    assert counts(calls)["leaf"] == 4 * CALLS
    recording.check_against_perf()


def test_max_size_takes_the_middle_of_the_call(guest):
    recording = Recording(guest.run(
        f"{RUN} --trigger request --skip 1 --max-size 128K -- phases {CALLS}"))
    assert recording.path.stat().st_size <= 128 << 10
    [request] = triggers(recording.calls())
    assert "has-gap" in request["flags"] and "cut" not in request["flags"]
