"""Returns and TIPs as real cores write them, checked against perf and the encoder's truth."""

import pytest
from encoder import encode, true_branches
from support import build, record, require, rows, run, tickwise

from .walks import dump

TAKEN = ("call", "return", "jump", "taken")


@pytest.fixture(scope="module", params=["keep", "thunk", "thunk-inline"])
def stepped(request, tmp_path_factory):
    program = build("flow/dispatch.c", "-O1", "-fcf-protection=none",
                    f"-mindirect-branch={request.param}")
    return record(tmp_path_factory.mktemp("cores") / "step.data", program,
                  options=["--region", "serve"])


def taken(branches):
    return [(int(row["from"], 16), int(row["to"], 16)) for row in branches if row["kind"] in TAKEN]


def taken_by_perf(path):
    text = run(require("perf"), "script", "-i", path, "--itrace=be", "-F", "event,ip,addr").stdout
    assert "error" not in text
    pairs = [(int(line.split()[-3], 16), int(line.split()[-1], 16)) for line in text.splitlines()
             if "branches" in line]
    return [pair for pair in pairs if all(pair)]


def by_both_engines(path):
    lines, handed_over = dump(path)
    assert (lines, handed_over) == (dump(path, "libipt")[0], 0)
    return rows("branches", path)


# perf cannot follow the deferred TIP of a return, so it reads that run without deferral.
@pytest.mark.parametrize("ours, perfs", [
    ([], []),
    (["--defer-tips", "--no-cyc"], ["--defer-tips", "--no-cyc"]),
    (["--noretcomp", "--defer-tips"], ["--noretcomp"]),
], ids=["compressed", "deferred", "deferred returns"])
def test_returns_go_where_perf_says(stepped, tmp_path, ours, perfs):
    theirs = taken_by_perf(encode(stepped, tmp_path / "perf.data", *perfs))
    assert len(theirs) > 200
    assert taken(by_both_engines(encode(stepped, tmp_path / "ours.data", *ours))) == theirs


@pytest.mark.parametrize("timing", [["--no-cyc"], ["--noretcomp"]], ids=["light", "precise"])
def test_an_e_core_gives_overflows_but_no_error_or_invented_branch(stepped, tmp_path, timing):
    path = encode(stepped, tmp_path / "e.data", "--core", "e", "--size", "16K", *timing,
                  "--truth", tmp_path / "truth")
    assert taken(by_both_engines(path)) == taken(true_branches(tmp_path / "truth", path))
    info = rows("info", path)
    assert info["gaps"] > 5 and info["errors"] == 0


def test_a_bare_trace_can_be_imported_as_noretcomp(tmp_path):
    # jz +0; call +3; jz +0; nop; ret. The return's TIP follows the bit of the second jz.
    (tmp_path / "code").write_bytes(bytes.fromhex("7400 e803000000 7400 90 c3"))
    (tmp_path / "pt").write_bytes(b"\x02\x82" * 8 + bytes.fromhex("0223 9901 310010 0a 2d0710"))
    tickwise("import", "--raw", tmp_path / "pt", "--image", f"{tmp_path / 'code'}:0:11:0x1000",
             "--noretcomp", "-o", tmp_path / "bare.data")
    assert taken(by_both_engines(tmp_path / "bare.data")) == [
        (0x1002, 0x100a), (0x100a, 0x1007), (0x1007, 0x1009)]
    assert rows("info", tmp_path / "bare.data")["errors"] == 0
