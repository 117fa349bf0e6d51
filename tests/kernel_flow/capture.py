"""Runs fixtures/guest/tour.c on Debian's kernel in QEMU, and keeps all that a CPU would trace.

QEMU logs each instruction. At breakpoints, its gdb stub gives the stacks, the threads and the
patches. The guest's clock counts instructions, so logging does not flood it with timer interrupts;
still, where those fall differs from run to run, and no test may depend on that.
The result holds the kernel's code, so it is kept in the user's cache and never in the project."""

import contextlib
import pickle
import re
import shutil
import socket
import struct
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from guest.machine import cached, digest, fetch_kernel, pack_initramfs
from kernel_flow import instructions
from kernel_flow.gdb_stub import GdbStub
from kernel_flow.unwinder import Unwinder, orc_entries
from support import build, require, run

HERE = Path(__file__).parent
PID = 4242
CODE = 0x10001000  # the tour's one page of code, clear of busybox's
# Debug info would name the build folder, and each folder would then need a capture of its own.
FLAGS = ["-O0", "-g0", "-static", "-nostdlib", "-fno-pie", "-no-pie", "-fno-stack-protector",
         "-fcf-protection=none", "-Wl,-Ttext-segment=0x10000000,--build-id"]
RESCHEDULE_VECTOR = 0xfd

# With the mitigations that change control flow: retpolines, return thunks, a filled return stack
# buffer at each context switch, and separate page tables.
KERNEL_OPTIONS = (
    "console=ttyS0 loglevel=5 panic=-1 nokaslr tsc=reliable no_timer_check nowatchdog "
    "cryptomgr.notests init_on_alloc=0 spectre_v2=retpoline indirect_target_selection=force pti=on"
)

# The stack is unwound at each entry of these, and at some of the entries of those below, which all
# parts of the kernel call.
ALWAYS_SAMPLED = """
    do_syscall_64 handle_mm_fault fixup_exception exc_nmi schedule_tail get_signal restore_altstack
""".split()
SAMPLED = """
    _raw_spin_lock _raw_spin_lock_irqsave _raw_spin_lock_irq kmem_cache_alloc kmem_cache_free
    __cond_resched down_write up_read ktime_get native_apic_mem_write sched_clock_cpu irqentry_exit
    exit_to_user_mode_prepare pick_next_task_fair ext4_file_write_iter ext4_da_write_begin
    __text_poke perf_swevent_add perf_swevent_del
""".split()
# Each stop lets the guest's clock run on a little, by more on a busy host. Without these limits for
# each function, the stops in one timer interrupt could bring on the next, without end.
MOST_SAMPLES, SAMPLE_SPACING = 100, 5000
# The steps at which these are entered are noted, as the kernel writes perf's records there.
NOTED = """
    __perf_event_task_sched_out __perf_event_task_sched_in perf_iterate_sb perf_swevent_add
    perf_swevent_del perf_event_fork perf_event_comm
""".split()


@dataclass(eq=False)
class Capture:
    """A step is the index of an instruction or interrupt, among all that the CPU went through."""

    kallsyms: str
    modules: str
    text: list  # (address, bytes) of the kernel and of each module, before the tour
    branches: list = field(default_factory=list)  # (step, kind, from, to, length)
    entries: dict = field(default_factory=dict)  # the steps for each name in NOTED
    switches: list = field(default_factory=list)  # (step, pid, tid, name) of the next thread
    pokes: list = field(default_factory=list)  # (step, address, old bytes, new bytes)
    stacks: list = field(default_factory=list)  # (step, addresses from the innermost)
    vectors: list = field(default_factory=list)  # (step, vector) of interrupts and exceptions


def tour_program():
    return build("guest/tour.c", *FLAGS)


def symbol_table(listing):
    """(address, type, name) from the lines of nm or of kallsyms."""
    return [(int(address, 16), kind, name)
            for address, kind, name, *_ in map(str.split, listing.splitlines())]


def module_ranges(modules):
    """(name, address, size) from the lines of /proc/modules."""
    return [(name, int(address, 16), int(size))
            for name, size, _, _, _, address, *_ in map(str.split, modules.splitlines())]


@contextlib.contextmanager
def paused_guest(kernel, scratch):
    root = scratch / "root"
    shutil.copytree(kernel / "ext4", root / "ext4")
    for path in (require("busybox"), HERE / "init", tour_program()):
        shutil.copy(path, root)
    ours, theirs = socket.socketpair()
    command = ["setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64", "-nodefaults", "-S"]
    command += ["-accel", "tcg", "-m", "256M", "-nic", "none", "-display", "none", "-no-reboot"]
    command += ["-icount", "shift=5", "-rtc", "base=2024-01-01,clock=vm", "-seed", "1"]
    command += ["-cpu", "qemu64,vendor=GenuineIntel,family=6,model=85,+smap,+smep,+erms"]
    command += ["-kernel", kernel / "vmlinux", "-append", KERNEL_OPTIONS]
    command += ["-initrd", pack_initramfs(root, scratch / "initramfs")]
    command += ["-serial", f"file:{scratch}/console", "-D", scratch / "log"]
    command += ["-chardev", f"socket,id=gdb,fd={theirs.fileno()}", "-gdb", "chardev:gdb"]
    with ours, subprocess.Popen(command, pass_fds=[theirs.fileno()]) as qemu:
        theirs.close()
        ours.settimeout(600)
        try:
            yield GdbStub(ours)
        finally:
            qemu.kill()
            print((scratch / "console").read_text(errors="replace"))


class Debugger:
    """Stops the guest at the start of the tour, and follows it to the end."""

    def __init__(self, stub, kernel, scratch):
        self.stub, self.scratch = stub, scratch
        self.user = {name: at for at, _, name in symbol_table(run("nm", tour_program()).stdout)}
        stub.run_to(self.user["begin"])
        kallsyms, modules = self.read_buffer("kallsyms"), self.read_buffer("modules")
        self.kernel = {name: at for at, _, name in symbol_table(kallsyms)}
        # The kernel is mapped only while it runs.
        stub.run_to(self.kernel["do_syscall_64"])
        ranges = [(self.kernel["_stext"], self.kernel["_etext"] - self.kernel["_stext"])]
        ranges += sorted((address, size) for _, address, size in module_ranges(modules))
        self.capture = Capture(kallsyms, modules, [(at, self.dump(at, n)) for at, n in ranges])
        self.code = (CODE, stub.read(CODE, 4096))
        self.unwinder = Unwinder(stub, self.read_orc(kernel), self.code, self.user["restore"])
        self.steps = []
        self.task_fields = None

    def dump(self, address, size):
        return self.stub.dump(address, size, self.scratch / "dump")

    def read_buffer(self, name):
        """Up to the page of its last byte, since those after it are not mapped."""
        content = b""
        while b"\0" not in content[-4096:]:
            at = self.user[name] + len(content)
            content += self.dump(at, 4096 - at % 4096)
        return content.partition(b"\0")[0].decode()

    def read_orc(self, kernel):
        start = self.kernel["__start_orc_unwind_ip"]
        tables = [(start, self.kernel["__start_orc_unwind"],
                   (self.kernel["__stop_orc_unwind_ip"] - start) // 4)]
        console = (self.scratch / "console").read_text(errors="replace")
        sections = dict(re.findall(r"/sys/module/(\S+):(0x\w+)", console))
        for path in (kernel / "ext4").iterdir():
            name = re.search(rb"\0name=(\w+)", path.read_bytes())[1].decode()
            if f"{name}/sections/.orc_unwind" in sections:
                headers = run("objdump", "-h", path).stdout
                size = int(re.search(r"\.orc_unwind_ip +(\w+)", headers)[1], 16)
                tables.append((int(sections[f"{name}/sections/.orc_unwind_ip"], 16),
                               int(sections[f"{name}/sections/.orc_unwind"], 16), size // 4))
        return [entry for offsets, entries, count in tables for entry in orc_entries(
            offsets, self.dump(offsets, 4 * count), self.dump(entries, 6 * count))]

    def note_switch(self, registers):
        """Finds the fields of a task_struct by their values in the first, which is the tour's."""
        if not self.task_fields:
            task = self.stub.read(registers["di"], 4096)
            self.task_fields = task.index(struct.pack("<ii", PID, PID)), task.index(b"tour\0")
        ids, name = (self.stub.read(registers["si"] + at, 16) for at in self.task_fields)
        tid, pid = struct.unpack_from("<ii", ids)
        self.capture.switches.append((len(self.steps), pid, tid, name.split(b"\0")[0].decode()))

    def note_poke(self, registers):
        old = self.stub.read(registers["si"], registers["dx"])
        new = self.stub.read(registers["cx"], registers["r8"])
        self.capture.pokes.append((len(self.steps), registers["di"], old, new))

    def note_stack(self, registers):
        self.capture.stacks.append((len(self.steps), self.unwinder.unwind(registers)))

    def follow(self):
        stub, kernel = self.stub, self.kernel
        actions = {kernel[name]: self.note_stack for name in ALWAYS_SAMPLED + SAMPLED}
        spaced = {kernel[name] for name in SAMPLED}
        actions[kernel["__switch_to"]] = self.note_switch
        actions[kernel["perf_event_text_poke"]] = self.note_poke
        # An interrupt inside a system call or a timer's softirq, and an NMI inside that.
        for name in ("__x64_sys_getuid", "process_timeout"):
            actions[kernel[name]] = lambda _: stub.raise_interrupt(RESCHEDULE_VECTOR)
        actions[kernel["sysvec_reschedule_ipi"]] = lambda _: stub.monitor("nmi")
        due = dict.fromkeys([*actions, self.user["end"]], 0)  # the step at which each is set
        hits = Counter()
        stub.monitor("singlestep on")
        stub.monitor("log exec,nochain,int")
        with open(self.scratch / "log", "rb") as log:
            while True:
                for address in [at for at, step in due.items() if step <= len(self.steps)]:
                    stub.set_breakpoint(address)
                    del due[address]
                registers = stub.resume()
                instructions.add_steps(self.steps, log.read())
                ip = registers["ip"]
                if ip == self.user["end"]:
                    return
                stub.clear_breakpoint(ip)
                actions[ip](registers)
                hits[ip] += 1
                if ip not in spaced:
                    stub.step()
                    due[ip] = 0
                elif hits[ip] < MOST_SAMPLES:
                    due[ip] = len(self.steps) + SAMPLE_SPACING

    def finish(self):
        capture = self.capture
        pokes = {step: (address, new) for step, address, _, new in capture.pokes}
        text = instructions.Text([*capture.text, self.code])
        capture.branches = list(instructions.branches(self.steps, text, pokes))
        noted = {self.kernel[name]: capture.entries.setdefault(name, []) for name in NOTED}
        for index, (ip, vector) in enumerate(self.steps):
            if vector is not None:
                capture.vectors.append((index, vector))
            elif ip in noted:
                noted[ip].append(index)
        return capture


def take_capture(kernel):
    with tempfile.TemporaryDirectory() as scratch, paused_guest(kernel, Path(scratch)) as stub:
        debugger = Debugger(stub, kernel, Path(scratch))
        debugger.follow()
        return debugger.finish()


def load_capture():
    """Boots the guest only if the kernel, the program or the way of capturing has changed."""
    for tool in ("qemu-system-x86_64", "cpio", "apt-get", "xz", "setpriv"):
        require(tool)
    kernel = fetch_kernel()

    def make(path):
        capture = take_capture(kernel)
        if len(capture.entries["perf_event_fork"]) > 2:  # a new kworker has taken one of our ids
            capture = take_capture(kernel)
        path.with_suffix(".partial").write_bytes(pickle.dumps(capture))
        path.with_suffix(".partial").rename(path)

    names = ["capture.py", "gdb_stub.py", "instructions.py", "unwinder.py", "init"]
    sources = [tour_program(), kernel / "build/Module.symvers", *(HERE / name for name in names)]
    return pickle.loads(cached(f"flow-{digest(sources)}", make).read_bytes())
