"""A program's calls are the same under each source, however it was built and started."""

import re
import subprocess
from collections import Counter

import pytest
from collector.stepping import lean_environment
from support import build, require, rows, run, tickwise

LOADER = "/lib64/ld-linux-x86-64.so.2"
FOLLOW = {"probe": "--trigger", "step": "--region"}
# Of 0 to 11, three are multiples of 4, and 8 returns early.
KNOWN = {"work": 1, "framed": 12, "rare": 3, "getppid": 3, "frameless": 11, "choose": 11,
         "last": 2, "strtol": 2}

both_sources = pytest.mark.parametrize("source", FOLLOW)


def known(*flags, compiler="gcc"):
    return build("builds/known.c", "-O2", *flags, compiler=compiler)


def calls_in(path, program):
    """The trigger's calls, without what the loader and the C library do inside."""
    return [call for call in rows("calls", "--no-fold", "--call", "trigger", path)
            if call["function"] in KNOWN or (call["image"] or "").endswith(program.name)]


def check_calls(path, program, names=None):
    calls = calls_in(path, program)
    for call in calls:
        call["function"] = (names or {}).get(call["function"], call["function"])
    assert Counter(call["function"] for call in calls) == KNOWN
    assert {(call["function"], call["flags"]) for call in calls if call["flags"]} == {
        ("work", "trigger"), ("strtol", "tail")}


def record_work(path, source, *command, function="work", env=()):
    env = {**lean_environment(), **dict(env)}
    done = tickwise("run", "--source", source, FOLLOW[source], function, "-o", path, "--", *command,
                    env=env)
    assert done.stdout == run(*command, env=env).stdout


def attach_to_work(path, source, *command, env=(), status=0):
    with subprocess.Popen([*command, "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env={**lean_environment(), **dict(env)}, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        done = tickwise("attach", "--source", source, FOLLOW[source], "work", "--skip", "1",
                        "--max-snapshots", "1", "-o", path, process.pid, status=status)
        assert process.communicate(timeout=60)[0] == "ok\n"
    return done


@both_sources
@pytest.mark.parametrize("record", [record_work, attach_to_work], ids=["run", "attach"])
@pytest.mark.parametrize("flags", [(), ("-no-pie",)], ids=["pie", "fixed"])
def test_started_through_the_loader(data, source, record, flags):
    record(data, source, LOADER, known(*flags))
    check_calls(data, known(*flags))


def test_the_loader_gets_no_probes_as_a_command(data):
    tickwise("run", "--source", "probe", "--full", "-o", data, "--", LOADER, known())
    assert {row["image"] for row in rows("probes", data) if row["address"]} == {str(known())}


def moved(how):
    """With functions aligned so, the text has several pages and some functions lie in each."""
    mover = build("builds/mover.c", "-shared", "-fPIC")
    return known("-falign-functions=2048"), {"LD_PRELOAD": str(mover), "MOVE": how}


def record_moved(path, source, program, env):
    """Only the program is to move its text, and not tickwise too."""
    record_work(path, source, "env", *(f"{name}={value}" for name, value in env.items()), program)


@both_sources
@pytest.mark.parametrize("how", ["remap", "copy-back", "middle", "file", "shared", "all-segments"])
def test_text_that_is_moved_while_it_is_traced(data, source, how):
    program, env = moved(how)
    record_moved(data, source, program, env)
    check_calls(data, program)


@both_sources
@pytest.mark.parametrize("how", ["remap", "middle", "file", "all-segments"])
def test_text_that_was_moved_before_the_attach(data, source, how):
    program, env = moved(how)
    attach_to_work(data, source, program, env=env)
    check_calls(data, program)


def test_text_that_was_moved_after_a_start_through_the_loader(data):
    program, env = moved("remap")
    attach_to_work(data, "probe", LOADER, program, env=env)
    check_calls(data, program)


def test_text_that_cannot_be_written(data):
    program, env = moved("shared")
    refusal = attach_to_work(data, "probe", program, env=env, status=125).stderr
    assert re.search("cannot be written.*--source step", refusal, re.DOTALL)
    attach_to_work(data, "step", program, env=env)
    check_calls(data, program)


SECTIONS = "-fbasic-block-sections=all"
SCATTERED = ("-fuse-ld=lld", "-ffunction-sections", "-funique-basic-block-section-names")
RETPOLINE_PLT = "-Wl,-z,retpolineplt"
BUILDS = {
    "block-sections": ("clang", SECTIONS),
    "no-unwind-tables": ("clang", SECTIONS, "-fno-asynchronous-unwind-tables"),
    "fall-through": ("clang", SECTIONS, *SCATTERED, "-Wl,--optimize-bb-jumps"),
    "mold-cold-parts": ("gcc", "-fuse-ld=mold"),
    "lazy-retpoline-plt": ("gcc", "-fuse-ld=lld", RETPOLINE_PLT),
    "bound-retpoline-plt": ("gcc", "-fuse-ld=lld", RETPOLINE_PLT, "-Wl,-z,now"),
}


def built_as(compiler, *flags):
    if "-fuse-ld=mold" in flags:
        require("mold")
    return known(*flags, compiler=compiler)


@both_sources
@pytest.mark.parametrize("name", BUILDS)
def test_parts_and_stubs_are_no_calls(data, source, name):
    program = built_as(*BUILDS[name])
    record_work(data, source, program)
    check_calls(data, program)


@both_sources
@pytest.mark.parametrize("flags", [("clang", SECTIONS), ("clang", SECTIONS, "-fuse-ld=mold")],
                         ids=["ld", "mold"])
def test_parts_without_names(data, source, flags):
    program = data.with_name("stripped")
    run("strip", "-o", program, built_as(*flags))
    symbols = [line.split() for line in run("nm", built_as(*flags)).stdout.splitlines()]
    addresses = {words[2]: hex(int(words[0], 16)) for words in symbols if len(words) == 3}
    record_work(data, source, program, function=addresses["work"])
    check_calls(data, program, {f"stripped+{addresses[name]}": name
                                for name in KNOWN if name in addresses})
