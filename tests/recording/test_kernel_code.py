"""Where the kernel's code is found, how it changes, and that both engines follow it."""

import os
import shutil
import struct

import pytest

from recording import kernel, perfdata as perf
from recording.helpers import saved
from recording.kernel import ENTRY, EXIT, GENERATED, NOT_TAKEN, TAKEN, WRITE, at, tip, tsc
from support import require, rows, run, tickwise

USER = ["enter"]
WRITE_CALLS = ["enter", "do_syscall_64", "ext4_file_write_iter", "ext4_dirty_inode"]
NOP = b"\x0f\x1f\x44\0\0"


def branches(path, *options, **run_options):
    found = rows("branches", path, *options, **run_options)
    assert rows("branches", path, "--engine", "libipt", *options, **run_options) == found
    return found


def called(path, *options, **run_options):
    """The target of each call, and "gap" for each gap."""
    return [row["to_symbol"] if row["kind"] == "call" else "gap"
            for row in branches(path, *options, **run_options) if row["kind"] in ("call", "gap")]


def call_to(target):
    return b"\xe8" + struct.pack("<i", at(target) - at("patch_site") - 5)


@pytest.fixture
def cache(tmp_path):
    return {"env": {**os.environ, "PERF_BUILDID_DIR": str(tmp_path / "cache")}}


@pytest.fixture(scope="module")
def one_write():
    return kernel.recording(kernel.thread_trace(WRITE))


def test_the_flow_is_that_which_perf_finds(tmp_path):
    interrupted = (ENTRY + kernel.interrupt("indirect_call") + tip("ext4_file_write_iter") + TAKEN
                   + EXIT)
    folder = kernel.save_folder(tmp_path / "perf.data", kernel.recording(
        kernel.thread_trace(WRITE, kernel.interrupt("enter"), interrupted)))
    listed = run(require("perf"), "script", "-i", folder, "--itrace=be", "-F", "ip,addr").stdout
    expected = [tuple(int(word, 16) for word in line.split("=>")) for line in listed.splitlines()]
    found, source = [], 0
    for row in branches(folder):
        source = int(row["from"], 16) if row["from"] else source
        if row["kind"] != "not-taken" and row["to"]:
            found.append((source, int(row["to"], 16)))
    # perf also lists the end of the trace.
    assert len(found) > 30 and found == expected[:-1]
    kinds = [row["kind"] for row in branches(folder)]
    assert [kind for kind in kinds if kind in ("syscall", "interrupt", "far-return")] == [
        "syscall", "far-return", "interrupt", "far-return",
        "syscall", "interrupt", "far-return", "far-return", "interrupt"]


def test_modules_are_images(tmp_path, one_write):
    folder = kernel.save_folder(tmp_path / "perf.data", one_write)
    images = {row["function"]: row["image"] for row in rows("report", folder)}
    assert images["do_syscall_64"] == "[kernel.kallsyms]"
    assert images["ext4_file_write_iter"] == images["ext4_dirty_inode"] == "[ext4]"
    assert called(folder / "data") == WRITE_CALLS


def test_without_its_code_the_kernel_is_skipped(tmp_path, one_write):
    path = saved(tmp_path, one_write)
    assert called(path) == USER
    assert "perf record --kcore" in tickwise("info", path).stderr


@pytest.mark.parametrize("how", ["pack", "tar"])
def test_a_bundle_has_the_kernel(tmp_path, one_write, how):
    folder = kernel.save_folder(tmp_path / "perf.data", one_write)
    if how == "pack":
        tickwise("pack", folder, "-o", tmp_path / "bundle", "--strict")
    else:
        run("tar", "czf", "bundle", "perf.data", cwd=tmp_path)
    shutil.rmtree(folder)
    assert called(tmp_path / "bundle") == WRITE_CALLS


def test_a_copy_in_the_cache_must_be_of_the_same_boot(tmp_path, one_write, cache):
    path = saved(tmp_path, one_write)
    copies = tmp_path / "cache" / "[kernel.kcore]" / perf.build_id(kernel.vmlinux()).hex()
    for name, old, new in [("kallsyms", "ffffffff82e", "ffffffff83e"), ("modules", "c000", "c002")]:
        other = kernel.save_copy(copies / f"2025-{name}") / name
        other.write_text(other.read_text().replace(old, new))
    assert called(path, **cache) == USER
    assert "is not that which ran" in tickwise("info", path, "--images", other.parent).stderr
    same = kernel.save_copy(copies / "2024010100000000")
    assert called(path, **cache) == called(path, "--images", same) == WRITE_CALLS


@pytest.mark.parametrize("name, content, cause", [
    ("kcore", "text", "holds no text of an x86-64 kernel"),
    ("kallsyms", "0000000000000000 T _text\n", "gives the address of no kernel function")])
def test_a_damaged_copy_is_named(tmp_path, one_write, name, content, cause):
    folder = kernel.save_folder(tmp_path / "perf.data", one_write)
    (folder / "kcore_dir" / name).write_text(content)
    assert f"{name} {cause}" in tickwise("info", folder).stderr
    assert called(folder) == USER


def test_names_stay_text_and_line_ends_do_not_matter(tmp_path, one_write):
    folder = kernel.save_folder(tmp_path / "perf.data", one_write)
    text = kernel.kallsyms().replace("do_syscall_64", "do\u202e<b>").replace("\n", "\r\n")
    (folder / "kcore_dir" / "kallsyms").write_bytes(b"junk\n\n" + text.encode().rstrip())
    assert called(folder) == [name.replace("do_syscall_64", "do\u202e<b>") for name in WRITE_CALLS]
    assert "\u202e" not in tickwise("report", folder).stdout


@pytest.mark.parametrize("place", ["option", "images", "cache", "working folder", "bundle"])
def test_a_vmlinux_is_moved_by_kaslr_and_has_no_modules(tmp_path, cache, place):
    trace = kernel.thread_trace(ENTRY, tip("trace_hook"), EXIT, WRITE)
    path, options = saved(tmp_path, kernel.recording(trace)), []
    identity = perf.build_id(kernel.vmlinux()).hex()
    entry = tmp_path / "cache" / ".build-id" / identity[:2] / identity[2:]
    entry.mkdir(parents=True)
    if place in ("option", "images"):
        options = ["--vmlinux" if place == "option" else "--images", kernel.vmlinux()]
    elif place == "bundle":
        tickwise("pack", path, "--vmlinux", kernel.vmlinux(), "-o", path := tmp_path / "bundle")
    else:
        shutil.copy(kernel.vmlinux(), entry / "elf" if place == "cache" else tmp_path / "vmlinux")
    assert called(path, *options, cwd=tmp_path, **cache)[:7] == [
        "enter", "do_syscall_64", "trace_hook", "enter", "do_syscall_64", None, "gap"]
    notes = tickwise("info", path, *options, cwd=tmp_path, **cache)
    assert "patched into itself" in notes.stderr and "[ext4]" in notes.stdout + notes.stderr


def test_a_vmlinux_that_the_trace_contradicts_is_used_only_if_named(tmp_path):
    # A call that the vmlinux lacks returns, where its own code has an indirect call.
    path = saved(tmp_path, kernel.recording(kernel.thread_trace(
        ENTRY, TAKEN, kernel.interrupt("indirect_call"), tip("trace_hook"), EXIT)))
    found = ["--images", kernel.vmlinux()]
    assert called(path, *found) == USER
    done = tickwise("info", path, *found, "--strict")
    assert "patched itself too much" in done.stderr and "[ext4]" not in done.stdout
    assert "gap" in called(path, "--vmlinux", kernel.vmlinux())


def test_another_vmlinux_is_refused(tmp_path, one_write):
    path = saved(tmp_path, one_write)
    identity = perf.build_id(kernel.vmlinux())
    other = saved(tmp_path, kernel.vmlinux().read_bytes().replace(identity, bytes(20)), "other")
    assert identity.hex() in tickwise("info", path, "--vmlinux", other, status=1).stderr
    assert "holds no kernel code" in tickwise("info", path, "--vmlinux", kernel.program(),
                                              status=1).stderr


@pytest.mark.parametrize("copied", ["before", "while patched"])
def test_pokes_apply_from_their_time_whenever_the_text_was_copied(tmp_path, copied):
    hooked = TAKEN + tip("ext4_file_write_iter") + TAKEN + EXIT
    # The second system call is already in the kernel when the call appears.
    trace = kernel.thread_trace(WRITE, tsc(10000), tip("entry_SYSCALL_64"), kernel.PIP, tsc(30000),
                                NOT_TAKEN, hooked, tsc(50000), ENTRY, hooked, tsc(70000), WRITE)
    content = kernel.recording(kernel.text_poke(60000, "patch_site", call_to("trace_hook"), NOP),
                               kernel.text_poke(20000, "patch_site", NOP, call_to("trace_hook")),
                               trace)
    site = NOP if copied == "before" else call_to("trace_hook")
    text = kernel.section(".text").replace(NOP, site)
    folder = kernel.save_folder(tmp_path / "perf.data", content, text=text)
    with_hook = [*WRITE_CALLS[:2], "trace_hook", *WRITE_CALLS[2:]]
    assert called(folder) == WRITE_CALLS + 2 * with_hook + WRITE_CALLS
    [patched] = [row for row in rows("report", folder) if row["function"] == "do_syscall_64"]
    assert patched["calls"] == 4


def test_code_that_the_kernel_generates(tmp_path):
    bpf, trampoline, lost, early = (GENERATED + 0x1000 * page for page in range(4))
    content = kernel.recording(
        kernel.ksymbol(0, early, 1, b"bpf_prog_early"),
        kernel.ksymbol(100, bpf, 2, b"bpf_prog_filter"),
        kernel.ksymbol(200, trampoline, 64, b"ftrace_trampoline", out_of_line=True),
        kernel.text_poke(300, trampoline, b"", b"\x90\x90\xc3"),
        kernel.ksymbol(400, lost, 16, b"bpf_prog_lost"),
        kernel.thread_trace(*(ENTRY + tip(code) + EXIT for code in (early, bpf, trampoline, lost))),
        features={25: kernel.bpf_programs(bpf, b"\x90\xc3")})
    folder = kernel.save_folder(tmp_path / "perf.data", content, more_text=[(early, b"\xc3")],
                                more_symbols=f"{early:x} t bpf_prog_early\t[bpf]\n")
    assert [name for name in called(folder) if name not in WRITE_CALLS][:5] == [
        "bpf_prog_early", "bpf_prog_filter", "ftrace_trampoline", "bpf_prog_lost", "gap"]
    images = {row["function"]: row["image"] for row in rows("report", folder)}
    assert images["bpf_prog_early"] == images["bpf_prog_filter"] == "[bpf]"
    assert images["ftrace_trampoline"] == "[__builtin__ftrace]"


@pytest.mark.parametrize("tracing", ["goes off", "stays on"])
def test_threads_that_share_a_cpu_are_told_apart(tmp_path, tracing):
    def switch(time):
        """Each thread goes round the loop in __schedule twice before the switch, and once after.
        Its record of the switch out comes before that, and that of the switch in after."""
        off = kernel.disable("__schedule") + kernel.enable(time, "__schedule")
        return (tsc(time - 2000) + TAKEN + TAKEN + (off if tracing == "goes off" else tsc(time))
                + TAKEN + tsc(time + 6000) + NOT_TAKEN)

    sleep = ENTRY + tip("__schedule")
    trace = b"".join([kernel.begin(1000), sleep, switch(20000), EXIT, WRITE, sleep, switch(40000),
                      EXIT, kernel.disable("_start")])
    switches = [perf.switch(100, 100, 900, 0, False),
                perf.switch(100, 100, 17000, 0, True), perf.switch(200, 200, 22500, 0, False),
                perf.switch(200, 200, 37000, 0, True), perf.switch(100, 100, 42500, 0, False)]
    folder = kernel.save_folder(tmp_path / "perf.data", kernel.recording(
        *switches, perf.auxtrace(trace, 90000, cpu=0), pids=(100, 200), per_cpu=True))
    sleeps = [*WRITE_CALLS[:2], "__schedule"]
    assert called(folder, "--thread", "100") == sleeps
    assert called(folder, "--thread", "200") == WRITE_CALLS + sleeps
    for thread in "100", "200":
        kinds = [row["kind"] for row in branches(folder, "--thread", thread)]
        assert kinds.count("taken") == 3
        assert kinds[kinds.index("trace-off") - 2:][:2] == ["taken", "taken"]
