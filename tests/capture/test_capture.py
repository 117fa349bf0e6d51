"""--capture, and several triggers. The expected values are those that the fixtures set up."""

import pytest

from support import build, rows, tickwise

ALL = ("--max-snapshots", "100")
# Each way of following a call: by breakpoints under two sources, and by the latency probe.
WAYS = {"step": ("--source", "step", *ALL), "breakpoints": ("--source", "probe", *ALL),
        "probe": ("--source", "probe", "--slowest", "100")}
SLOW = {"step": ("--source", "step", "--slower-than", "60insn", *ALL),
        "probe": ("--source", "probe", "--slower-than", "150ms", *ALL)}


def program(*flags, **options):
    return build("capture/requests.c", *(flags or ["-O2"]), **options)


@pytest.fixture
def data(tmp_path):
    return tmp_path / "t.data"


def record(data, *options, capture=(), command=None, **run_options):
    captures = [word for expression in capture for word in ("--capture", expression)]
    return tickwise("run", "-o", data, *options, *captures, "--", command or program(),
                    **run_options)


def fired(data):
    return [row for row in rows("snapshots", data) if row["function"]]


def captured(row):
    return dict(part.split("=", 1) for part in row["captured"].split("|"))


@pytest.mark.parametrize("way", WAYS)
def test_registers_and_paths_are_kept_and_bad_pointers_are_empty(data, way):
    constant = {"req->kind": "5", "req->delta": "-9", "req->grid[1][2]": "-6", "req->load": "0.5",
                "req->user.initials:str": "abc", "*req->words:str": "GET",
                "arg0->words[1]:str": "key", "arg5": "15"}
    done = record(data, *WAYS[way], "--trigger", "handle",
                  capture=[*constant, "req->id", "ret", "req->user.name:str",
                           "req->owner->name:str"])
    assert done.stdout == "served\n"
    names = ["ann", "\033[2J\\x7cid=9\n", "", "xx...", "x" * 256 + "..."]
    snapshots = fired(data)
    assert [captured(row) for row in snapshots] == [
        {**constant, "req->id": str(id), "ret": str(-id), "req->user.name:str": name,
         "req->owner->name:str": "ann" if id == 1 else ""} for id, name in enumerate(names, 1)]
    for id, row in enumerate(snapshots, 1):
        assert [int(row[f"arg{i}"], 16) for i in range(1, 6)] == [11, 12, 13, 14, 15]
        assert (row["function"], int(row["ret"], 16) % 2 ** 32) == ("handle", 2 ** 32 - id)
    assert "\033" not in tickwise("snapshots", data).stdout


@pytest.mark.parametrize("compiler, flags", [("gcc", "-O0"), ("gcc", "-O2 -gdwarf-4"),
                                             ("clang", "-O0"), ("clang", "-O2")])
def test_parameters_are_found_wherever_the_abi_puts_them(data, compiler, flags):
    wanted = {"pair.high": "-2", "pair.extra": "3", "large.items[2]": "6", "text:str": "text",
              "b": "9", "last": "10", "ret.items[1]": "77"}
    command = program(*flags.split(), compiler=compiler)
    record(data, "--source", "probe", "--trigger", "spread", capture=wanted, command=command)
    assert captured(fired(data)[0]) == wanted
    wanted = {"req->kind": "5", "req->delta": "-9"}
    record(data, "--source", "probe", "--trigger-entry", "handle", capture=wanted, command=command)
    assert captured(fired(data)[0]) == wanted


def test_paths_go_through_cpp_classes(data):
    text = "._M_dataplus._M_p:str"
    wanted = {"this->count": "3", f"this->name{text}": "till", f"item{text}": "tea",
              "stock.count": "7", "price": "250", f"ret{text}": "teatill"}
    record(data, "--source", "probe", "--trigger", "Till::s*l", capture=wanted,
           command=build("capture/objects.cpp", "-O0"))
    assert captured(fired(data)[0]) == wanted


@pytest.mark.parametrize("level", [0, 2])
def test_rust_parameters_are_found_after_a_slice(data, level):
    wanted = {"order.id": "7", "name.length": "3", "count": "5", "ret": "15"}
    record(data, "--source", "probe", "--trigger", "orders::handle", capture=wanted,
           command=build("capture/orders.rs", f"-Copt-level={level}"))
    assert captured(fired(data)[0]) == wanted


def test_registers_need_no_debug_info(data):
    command = program("-O2", "-g0")
    record(data, "--source", "probe", "--trigger", "spread", capture=["arg3:str", "arg4"],
           command=command)
    assert captured(fired(data)[0]) == {"arg3:str": "text", "arg4": "8"}
    done = record(data, "--source", "probe", "--trigger", "spread", capture=["text"],
                  command=command, status=125)
    assert "no debug info" in done.stderr


@pytest.mark.parametrize("options, expression, status, message", [
    ("--trigger handle", "req->usr", 125, "did you mean user? its members are id, user, owner"),
    ("--trigger handle", "req->user", 125, "its members are initials, name"),
    ("--trigger handle", "request", 125, "its parameters are req, b, c, d, e, f"),
    ("--trigger handle", "req->grid[2][0]", 125, "req->grid has only 2 elements"),
    ("--trigger handle", "req->id.x", 125, "req->id has no members"),
    ("--trigger spread", "ratio", 125, "floating-point register"),
    ("--trigger work", "ret", 125, "ret is void"),
    ("--trigger-entry handle", "ret", 2, "nothing has been returned"),
    ("--trigger handle", "req->", 2, "no expression"),
    ("--full", "arg0", 2, "needs a trigger"),
    ("--trigger handle --trigger hadnle", "arg0", 125, "no function hadnle"),
    ("--trigger *Order", "arg0", 125, "no function *Order"),
])
def test_what_cannot_be_resolved_is_refused_before_the_program_runs(data, options, expression,
                                                                    status, message):
    done = record(data, "--source", "probe", *options.split(), capture=[expression], status=status)
    assert message in done.stderr
    assert not done.stdout and not data.exists()


def test_latency_and_explain_name_the_request(data):
    record(data, *SLOW["probe"], "--trigger", "handle", capture=["req->id"])
    assert "req->id=4" in tickwise("latency", "handle", data).stdout
    assert tickwise("explain", "handle", data).stdout.splitlines()[1] == "Captured: req->id=4"


@pytest.mark.parametrize("way", ["step", "breakpoints"])
def test_each_function_of_a_glob_is_a_trigger_even_inside_another(data, way):
    done = record(data, *WAYS[way], "--max-snapshots", "11", "--trigger", "*Command",
                  "--trigger", "spread", capture=["id"])
    assert "id will be empty for 1 of 4 functions" in done.stderr
    assert [(row["function"], row["captured"]) for row in fired(data)] == [
        *((name, f"id={id}") for id in range(1, 6)
          for name in ("getCommand" if id % 2 else "setCommand", "processCommand")),
        ("spread", "id=")]


def test_a_slow_call_fires_for_the_innermost_trigger_only(data):
    record(data, *SLOW["probe"], "--trigger", "*Command", capture=["id"])
    assert [(row["function"], row["captured"]) for row in fired(data)] == [("setCommand", "id=4")]
    first, second = tickwise("explain", "*Command", data).stdout.splitlines()[:2]
    assert "setCommand" in first and second == "Captured: id=4"
    [together], [alone] = (rows("latency", name, data) for name in ("*Command", "setCommand"))
    assert (together["population"], together["calls"]) == ("run", 210)
    assert alone["population"] == "snapshots"
    assert "all triggers together" in tickwise("latency", "setCommand", data).stdout


def test_a_tail_call_continues_the_call_that_made_it(data):
    record(data, "--source", "probe", "--trigger", "forward", "--trigger", "setCommand",
           "--slowest", "5", "--only", "forward")
    assert rows("latency", "forward | setCommand", data)[0]["calls"] == 2 + 200
    assert [row["function"] for row in fired(data)].count("setCommand") <= 2


def test_a_caller_ends_where_its_tail_call_begins(data):
    record(data, "--source", "probe")
    spans = [span for span in rows("calls", data, "--all", "--function", "forward")
             if span["function"] in ("forward", "setCommand")]
    joined = sum(caller["end"] == target["start"]
                 for caller, target in zip(spans[::2], spans[1::2]))
    assert len(spans) == 400 and joined >= 195  # an interrupt may come between the two


def test_calls_that_tail_calls_enter_are_counted_apart(data):
    record(data, "--source", "probe")
    entered = [row for row in rows("report", data) if row["function"] == "setCommand"]
    assert rows("latency", "setCommand", data)[0]["calls"] == entered[0]["calls"] == 202


def test_a_return_value_is_not_taken_at_a_jump_into_a_library(data):
    record(data, *WAYS["probe"], "--trigger", "announce", capture=["ret", "text:str"])
    assert [row["captured"] for row in fired(data)] == ["ret=7|text:str=served"]  # as glibc's puts


def test_instructions_judge_nested_triggers_too(data):
    record(data, *SLOW["step"], "--trigger", "processCommand", "--trigger", "?etCommand",
           "--max-snapshots", "2", capture=["id"])
    assert [(row["function"], row["captured"]) for row in fired(data)] == [
        ("setCommand", "id=2"), ("setCommand", "id=4")]
