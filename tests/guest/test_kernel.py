"""--kernel keeps the real kernel's code, and its changes. The stand-in writes no ring-0 packets."""

import re
import shutil
import stat
import struct
import zlib

import pytest

from guest.machine import fetch_kernel
from guest.results import Recording
from recording.helpers import read
from support import tickwise

RECORD = """
    mkfifo go
    tickwise run --kernel -- cat go &
    recorder=$!
    exec 3>go
    cat /sys/module/intel_pt_standin/parameters/kernel_asked >asked
    echo 1 >/proc/sys/kernel/sched_schedstats
    echo 0 >/proc/sys/kernel/sched_schedstats
    insmod {module}
    load_bpf >bpf 3>&- &
    await test -s bpf
    exec 3>&-
    wait $recorder
    rmmod crc16
    rm go
    find .debug tickwise.data -type f -exec stat -c %a {{}} + | sort -u >modes
"""


@pytest.fixture(scope="module")
def job(guest):
    module = next(path for path in (fetch_kernel() / "ext4").iterdir()
                  if b"name=crc16" in path.read_bytes())
    return guest.run(RECORD.format(module=shutil.copy(module, guest.bin)), uid=0)


def text_of(path, address, size):
    """The bytes of an ELF file at an address."""
    content = path.read_bytes()
    first, count = struct.unpack_from("<Q16xH", content, 32)
    for index in range(count):
        offset, start, length = struct.unpack_from("<8xQQ8xQ", content, first + 56 * index)
        if start <= address < start + length:
            return content[offset + address - start:][:size]
    raise AssertionError(f"{path} lacks {address:#x}")


def kept(job, name):
    [path] = job.folder.glob(f".debug/tickwise/*/{name}")
    return path


def test_ring_0_is_asked_for_and_the_files_are_private(job):
    assert (job.read("asked"), job.read("modes")) == ("Y\n", "600\n")
    Recording(job).check_against_perf()


def test_the_copy_is_the_kernels_text_and_no_more(job):
    symbols = {name: int(address, 16) for address, _, name, *_
               in map(str.split, kept(job, "kallsyms").read_text().splitlines())}
    assert "v9fs_file_write_iter" in symbols and not {"start_kernel", "jiffies"} & set(symbols)
    running, built = (text_of(path, symbols["vfs_write"], 1 << 16)
                      for path in (kept(job, "kcore"), fetch_kernel() / "vmlinux"))
    # The kernel has patched a little of itself, such as the call that starts each function.
    assert running[0] != built[0] == 0xe8
    assert sum(a == b for a, b in zip(running, built)) > 0.9 * len(built)
    assert kept(job, "kcore").stat().st_size < symbols["_etext"] - symbols["_stext"] + (1 << 20)


def test_each_poke_replaces_what_the_copy_or_the_poke_before_left(job):
    listed = Recording(job).perf("script", "--no-itrace", "--show-text-poke-events")
    pokes = re.findall(r"TEXT_POKE ([0-9a-f]+) .*\n +Old bytes: (.*)\n +New bytes: (.*)", listed)
    latest = {}
    for address, old, new in pokes:
        address, old = int(address, 16), bytes.fromhex(old)
        if address in latest:
            assert latest[address] == old
        latest[address] = bytes.fromhex(new)
    # The scheduler's statistics were turned on and off again.
    restored = [address for address, code in latest.items() if address < 0xffffffffa0000000
                and code == text_of(kept(job, "kcore"), address, len(code))]
    assert len(restored) >= 10


def test_a_bundle_has_the_copy_and_the_code_that_came_later(job, tmp_path):
    recording = Recording(job)
    tickwise("pack", recording.path, "-o", tmp_path / "bundle", "--strict", env=recording.env)
    assert stat.S_IMODE((tmp_path / "bundle").stat().st_mode) == 0o600
    found = read(tmp_path / "bundle", env={"HOME": str(tmp_path)})
    images = {one["name"]: one["crc"] for one in found["objects"]}
    assert not found["notes"] and {"[kernel.kallsyms]", "[9p]", "[crc16]"} <= set(images)
    assert images["[bpf]"] == zlib.crc32((job.folder / "bpf").read_bytes())
    assert "kernel's code is missing" in read(recording.path, env={"HOME": str(tmp_path)})["notes"]


def test_each_missing_privilege_is_named(guest):
    setpriv = "/usr/bin/setpriv --reuid 1000 --regid 1000 --clear-groups"
    caps = "+perfmon,+syslog,+sys_rawio"
    job = guest.run(f"""
        fails {setpriv} tickwise run --kernel true 2>user
        fails {setpriv} --inh-caps {caps} --ambient-caps {caps} tickwise run --kernel true 2>capable
        echo 2 >/proc/sys/kernel/kptr_restrict
        fails tickwise run --kernel true 2>restricted
        echo 0 >/proc/sys/kernel/kptr_restrict
    """, uid=0)
    names = ["perf_event_paranoid is 2", "CAP_PERFMON", "CAP_SYSLOG", "CAP_SYS_RAWIO",
             "CAP_DAC_READ_SEARCH", "kptr_restrict is 2"]
    named = {file: [name for name in names if name in job.read(file)]
             for file in ("user", "capable", "restricted")}
    assert named == {"user": names[:5], "capable": names[4:5], "restricted": names[5:]}
    assert "sudo" in job.read("user") and not (job.folder / "tickwise.data").exists()


@pytest.mark.parametrize("option, cause", [
    ("--source=step", "the step source records only user space"),
    ("--source=probe", "the probe source records only user space"),
    ("--summary", "--summary does not go with --kernel")])
def test_what_cannot_trace_the_kernel_refuses(tmp_path, option, cause):
    assert cause in tickwise("run", "--kernel", option, "true", status=2, cwd=tmp_path).stderr
