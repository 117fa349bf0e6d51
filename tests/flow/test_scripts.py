"""libipt's own packet scripts, with the flow that each expects.

They are not ours to ship. In TICKWISE_RECORDINGS, libipt-scripts/ holds each NAME.ptt of libipt
2.2 beside what its `pttc` makes of it: NAME.pt, NAME.bin and NAME-ptxed*.exp."""

import ctypes
import re

import pytest
from support import outside, tickwise

from .walks import BAD_TRACE, dump, parse

# These do not apply.
LEFT_OUT = {
    r"pevent-.*": "its images and threads come from ptxed's own sideband files",
    r"skl014-(call|jmp.*)": "it needs the address filter's ranges, which we do not read",
    r"ptxed-resync-psb-bad_status-psb": "it expects an error where a PSB changes the mode",
}
# These have instructions or forms that libipt learned in 2.2.
NEED_LIBIPT_2_2 = r".*-(eretu|jmpabs).*|ptxed-end_on_call-tip_pgd"
# We give a part of these flows. We claim nothing past the last packet of flow, and after an error
# we go on only where the packets leave no doubt.
STOP_SHORT = (r"pip-pip_mov_cr3-fail"
              r"|ptxed-resync-nomap-(mode_exec-fup|ptw-fup|ptw-tip|tip_pge)")


class Version(ctypes.Structure):
    _fields_ = [("major", ctypes.c_uint8), ("minor", ctypes.c_uint8), ("patch", ctypes.c_uint16),
                ("build", ctypes.c_uint32), ("ext", ctypes.c_char_p)]


def libipt_version():
    function = ctypes.CDLL("libipt.so.2").pt_library_version
    function.restype = Version
    version = function()
    return version.major, version.minor


def scripts():
    try:
        return sorted(outside("libipt-scripts").glob("*.ptt"))
    except pytest.skip.Exception as absent:
        return [pytest.param(None, marks=pytest.mark.skip(reason=absent.msg))]


def expected_addresses(listing):
    found = (re.match(r"(?:\? )?(?:[0-9a-f]{16}  )*([0-9a-f]{16})\s*$", line.split("#")[0])
             for line in listing.read_text().splitlines())
    return [int(match[1], 16) for match in found if match]


def instructions_that_fit(branches, addresses):
    """Checks each run of instructions against the expected addresses, and counts them."""
    done, start = 0, None
    for branch in branches:
        run = addresses[done:done + branch.instructions]
        assert len(run) == branch.instructions, f"{branch} ran past the end"
        if run:
            assert run[0] == start and run == sorted(run), branch
            assert run[-1] == branch.source if branch.len else run[-1] < branch.source, branch
        done += len(run)
        # ptxed lists the instruction that the packets contradict, and we do not claim that it ran.
        done += branch.gap == BAD_TRACE and addresses[done:done + 1] == [branch.source]
        start = branch.target or branch.source
    return done


@pytest.mark.parametrize("script", scripts(), ids=lambda script: script and script.stem)
def test_script(script, tmp_path):
    text = script.read_text()
    listing = next(script.parent.glob(f"{script.stem}-ptxed*.exp"), None)
    if not listing:
        pytest.skip("it expects packets, and no flow")
    for pattern, reason in LEFT_OUT.items():
        if re.fullmatch(pattern, script.stem):
            pytest.skip(reason)
    if re.fullmatch(NEED_LIBIPT_2_2, script.stem) and libipt_version() < (2, 2):
        pytest.skip("it needs libipt 2.2")
    code = script.with_suffix(".bin")
    origin = re.search(r"^\s*\[?org\s+(\w+)", text, re.MULTILINE)[1]
    cpu = re.search(r"^; *cpu +([\d/]+)", text, re.MULTILINE)
    padded = tmp_path / "code"
    padded.write_bytes(code.read_bytes() or b"\xf4")
    tickwise("import", "--raw", script.with_suffix(".pt"), "-o", tmp_path / "script.data",
             "--image", f"{padded}:0:{padded.stat().st_size}:{origin}",
             *(["--cpu", cpu[1] + "/0" * (2 - cpu[1].count("/"))] if cpu else []))
    lines, _ = dump(tmp_path / "script.data")
    assert lines == dump(tmp_path / "script.data", "libipt")[0]

    if "--quiet" in text:
        count = re.search(r"insn:\s+(\d+)", listing.read_text())[1]
        assert sum(branch.instructions for branch in parse(lines)) == int(count)
        return
    addresses = expected_addresses(listing)
    done = instructions_that_fit(parse(lines), addresses)
    if re.fullmatch(STOP_SHORT, script.stem):
        assert done < len(addresses)
    else:
        assert done == len(addresses), lines
