"""One guest serves all the tests of this folder."""

import shutil

import pytest

from guest.machine import TOOLS, Machine
from support import TICKWISE, build, require, run

PROGRAMS = {
    "freestanding": ["-O1", "-static", "-nostdlib", "-fno-stack-protector", "-fcf-protection=none"],
    "crowd": ["-O1", "-static", "-pthread"],
    "server": ["-O1", "-static", "-pthread"],
    "phases": ["-O1", "-static"],
    "family": ["-O1", "-pie", "-fPIE"],
    "plugin": ["-O1", "-shared", "-fPIC"],
    "thrice": ["-O1", "-shared", "-fPIC"],
    "syscall": ["-O1", "-static"],
    "sandbox": ["-O1"],
    "load_bpf": ["-O1", "-static"],
    "overlays": ["-O1", "-static"],
}


@pytest.fixture(scope="package")
def guest(tmp_path_factory):
    for tool in TOOLS:
        require(tool)
    machine = Machine(tmp_path_factory.mktemp("guest"))
    run("strip", "-o", machine.bin / "tickwise", TICKWISE)
    for name, flags in PROGRAMS.items():
        shutil.copy(build(f"guest/{name}.c", *flags), machine.bin)
    shutil.copy(build("causes/planted.c", "-O2", "-pthread"), machine.bin)
    for program in machine.bin.iterdir():
        program.chmod(0o755)
    yield machine
    machine.stop()
