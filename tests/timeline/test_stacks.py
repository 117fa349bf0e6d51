"""Programs whose call tree is known by construction, single-stepped and read back."""

import textwrap
from collections import Counter

import pytest
from support import FIXTURES, build, plain_only, record, rows, run, tickwise

BUILDS = [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O0"), ("clang", "-O2")]
every_build = pytest.mark.parametrize("compiler, level", BUILDS)


@pytest.fixture
def trace(tmp_path):
    def go(program, *arguments, region="scenario", options=()):
        data = record(tmp_path / "t.data", program, *arguments, options=["--region", region])
        return rows("calls", data, "--strict", *options)
    return go


def flags(row):
    return set((row["flags"] or "").split("|")) - {"", "trigger"}


def outline(calls, keep):
    """The calls that `keep` names, each indented under the kept calls around it."""
    lines, depths = [], []
    for row in calls:
        while depths and depths[-1] >= row["depth"]:
            depths.pop()
        if row["function"] in keep:
            lines.append("  " * len(depths) + " ".join([row["function"], *sorted(flags(row))]))
            depths.append(row["depth"])
    return "\n".join(lines)


def expect(calls, tree, whole=False):
    """Compares the functions that the tree names or, if `whole`, all of them."""
    tree = textwrap.dedent(tree).strip()
    keep = {row["function"] for row in calls} if whole else set(tree.split())
    assert outline(calls, keep) == tree


def depths(calls, function):
    return [row["depth"] for row in calls if row["function"] == function]


@every_build
def test_longjmp_unwinds_the_frames_it_skips(trace, compiler, level):
    expect(trace(build("timeline/longjmp.c", level, compiler=compiler)), """
        scenario
          a unwound
            b unwound
              c unwound
          a unwound
            b unwound
              c unwound
          after""")


@plain_only
def test_depth_never_grows_over_a_thousand_longjmps(trace):
    calls = trace(build("timeline/longjmp.c", "-O2", "-DROUNDS=1000", "-static"))
    assert depths(calls, "c") == [3] * 1000
    assert depths(calls, "after") == [1]


@every_build
def test_longjmp_lands_in_the_recursive_frame_that_called_setjmp(trace, compiler, level):
    expect(trace(build("timeline/longjmp.c", level, compiler=compiler), region="nested"), """
        nested
          nested
            nested unwound
              nested unwound
                c unwound
            after""")


@pytest.mark.parametrize("compiler, level", [
    ("g++", "-O0"), ("g++", "-O2"), ("clang++", "-O0"), ("clang++", "-O2")])
def test_exceptions_land_in_the_frame_that_catches(trace, compiler, level):
    expect(trace(build("timeline/exceptions.cpp", level, compiler=compiler)), """
        scenario
          rethrower unwound
            guarded unwound
              thrower unwound
              destroyed
            caught
          caught
          recursive
            recursive
              recursive unwound
                recursive unwound
                  thrower unwound
              caught""")


@pytest.mark.parametrize("level", ["0", "2"])
def test_rust_panic_unwinds_to_catch_unwind(trace, level):
    calls = trace(build("timeline/panic.rs", "-Copt-level=" + level))
    expect(calls, """
        scenario
          guarded unwound
            thrower unwound
            destroyed
          caught""")
    assert depths(calls, "caught") == [1]


@every_build
def test_signal_handlers_are_children_of_what_they_interrupt(trace, compiler, level):
    expect(trace(build("timeline/signals.c", level, compiler=compiler)), """
        scenario
          sends
            kill
              inner signal
            after
          sends
            kill
              outer signal
                kill
                  inner signal
                after
            after
          sends
            kill
              inner signal
            after
          traps
            inner signal
            after
          faults unwound
            leaving signal unwound
          after""")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_each_fiber_has_its_own_stack(trace, level):
    calls = trace(build("timeline/fibers.c", level, "-Wl,-z,now"))
    stacks, path = Counter(), []
    for row in calls:
        path[row["depth"]:] = [row["function"]]
        if row["function"] in ("ping", "pong", "after"):
            stacks[" ".join(path)] += 1
    assert stacks == {
        "ping_fiber ping_step ping": 50, "pong_fiber pong_step pong": 49, "scenario after": 1}
    entered = Counter(row["function"] for row in calls if "cut-start" not in flags(row))
    assert (entered["ping_fiber"], entered["ping_step"], entered["yield"]) == (1, 50, 100)
    assert not any("uncertain" in flags(row) for row in calls)


def test_odd_ways_to_call_and_return(trace):
    expect(trace(build("timeline/assembly.c", "-O2")), """
        scenario
          jumps
          leaf tail
          jumps_if
          leaf tail
          jumps_if
          skips unwound
            middle unwound
              deepest unwound
          asks_address
            leaf
          leaf
          falls
          fallen_into tail
          after""", whole=True)


PARTS = """
    scenario
      has_cold_part
        rarely
        rarely
        one
      switches
        two
      calls_through
        one
      jumps_through
      two tail
      after"""


@pytest.mark.parametrize("compiler, options", [
    ("gcc", []),
    ("clang", []),
    ("gcc", ["-mindirect-branch=thunk", "-mfunction-return=thunk"]),
    ("gcc", ["-mindirect-branch=thunk-inline", "-mfunction-return=thunk"]),
    ("clang", ["-mretpoline"]),
])
def test_cold_parts_jump_tables_and_retpolines_leave_no_mark(trace, compiler, options):
    program = build("timeline/parts.c", "-O2", "-fcf-protection=none", *options, compiler=compiler)
    if compiler == "gcc":
        assert "has_cold_part.cold" in run("nm", program).stdout
    calls = trace(program)
    if "-mindirect-branch=thunk-inline" in options:
        # A function that is nothing but a retpoline cannot be told from a thunk.
        expect(calls, PARTS.replace("jumps_through\n      two tail", "two"), whole=True)
    else:
        expect(calls, PARTS, whole=True)


def test_stripped_program_has_the_same_shape(trace, tmp_path):
    program = build("timeline/parts.c", "-O2", "-Wl,--build-id=none", "-rdynamic",
                    "-Wl,--export-dynamic-symbol=scenario")
    run("strip", "-o", tmp_path / "parts", program)
    expect(trace(tmp_path / "parts"), PARTS, whole=True)


@pytest.mark.parametrize("options", [
    ["-Wl,-z,lazy"], ["-Wl,-z,now"], ["-fno-plt"], ["-fcf-protection", "-Wl,-z,ibtplt"],
    ["-fuse-ld=lld"], ["-static"]])
def test_library_calls_are_one_call_of_the_real_function(trace, options):
    calls = trace(build("timeline/library_calls.c", "-O2", *options, "-lm"))
    assert all(flags(row) == set() for row in calls if row["depth"] < 2)
    called = [row["function"] for row in calls if row["depth"] == 1]
    # The lazy resolver really runs, beside the call that it binds. Stripped libraries name
    # neither it nor the code that an ifunc chooses, so those are told by their image.
    images = [row["image"].rsplit("/")[-1].split(".")[0] for row in calls if row["depth"] == 1]
    real = [image for image in images if not image.startswith("ld-")]
    own = "library_calls"
    assert real == ([own] * 4 if options == ["-static"] else ["libm", "libm", "libc", own])
    assert called[-1] == "after"
    assert not any("@plt" in row["function"] for row in calls)


@every_build
def test_recursion_and_functions_of_one_name(trace, compiler, level):
    program = build("timeline/recursion.c", FIXTURES / "timeline/twin.c", level, compiler=compiler)
    calls = trace(program, 200)

    def fib_depths(n, depth):
        return [depth] + (fib_depths(n - 1, depth + 1) + fib_depths(n - 2, depth + 1)
                          if n >= 2 else [])

    assert len(depths(calls, "fib")) == 15
    assert sorted(depths(calls, "fib")) == sorted(fib_depths(5, 1))
    twins = [row["address"] for row in calls if row["function"] == "twin"]
    assert depths(calls, "twin") == [1, 2, 3, 4]
    assert twins[0] == twins[2] != twins[1] == twins[3]
    assert depths(calls, "descend") == list(range(1, 201))


def test_each_process_has_its_own_stack_up_to_its_last_call(tmp_path):
    program = build("timeline/processes.c", "-O2", "-static")
    data = record(tmp_path / "t.data", program, status=128 + 4)
    processes = {}
    for row in rows("calls", data, "--strict"):
        processes.setdefault(row["pid"], []).append(row)
    assert len(processes) == 3

    def having(function):
        return next(calls for calls in processes.values() if depths(calls, function))

    expect(having("in_parent"), """
        _start cut-end
          main cut-end
            forks
            spawns
            in_parent
            crashes cut-end""")
    expect(having("in_child"), """
        forks cut-end cut-start
          in_child""")
    assert having("in_child")[-1]["function"] in ("_exit", "_Exit")
    expect(having("in_new_program"), """
        spawns cut-end cut-start
          execve cut-end
        _start cut-end
          main
            in_new_program""")


@every_build
def test_inlined_functions_are_frames_with_their_own_counts(trace, compiler, level):
    program = build("timeline/inlined.c", level, "-fno-unroll-loops", compiler=compiler)
    calls = trace(program, options=["--inline"])
    expect(calls, "scenario\n" + 3 * "  outer inlined\n    inner inlined\n    leaf\n"
           + "  inner inlined", whole=True)
    if level == "-O2":
        assert [row["instructions"] for row in calls if row["function"] == "inner"] == [2] * 4


def test_naming_an_inlined_function_shows_it(trace):
    calls = trace(build("timeline/inlined.c", "-O2"), options=["--function", "inner"])
    assert [row["function"] for row in calls] == ["inner"] * 4


def test_inline_without_debug_info_says_how_to_get_some(tmp_path):
    program = build("timeline/inlined.c", "-O2", "-g0")
    data = record(tmp_path / "t.data", program, options=["--region", "scenario"])
    assert "-g" in tickwise("calls", data, "--inline").stderr


def test_generated_code_is_a_gap_that_names_its_cause(tmp_path):
    data = record(tmp_path / "t.data", build("timeline/generated.c", "-O2"),
                  options=["--region", "scenario"])
    calls = rows("calls", data, "--strict", status=3)
    assert outline(calls, {row["function"] for row in calls}).splitlines() == [
        "scenario has-gap", "  before", "  [gap: JIT code]", "  after"]


@plain_only
def test_calls_that_are_too_many_to_keep_are_decoded_again(tmp_path):
    # The log of a first pass has room for some 8 million of these 10 million calls.
    program = build("timeline/requests.c", "-O2", "-fno-optimize-sibling-calls", "-no-pie")
    data = record(tmp_path / "t.data", program, 420_000, options=["--full", "--region", "scenario"])
    calls = rows("calls", data, "--all", "--max-depth", "1", "--strict")
    assert outline(calls, {row["function"] for row in calls}).splitlines() == [
        "scenario", "  serve", "  recurse"]
    scenario, serve, recurse = calls
    assert scenario["duration"] == rows("info", data)["instructions"]
    assert 0 < scenario["duration"] - serve["duration"] - recurse["duration"] < 20
