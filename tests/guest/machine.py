"""Debian's kernel in QEMU, with our stand-in for the intel_pt driver, running shell scripts."""

import fcntl
import hashlib
import os
import re
import select
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
TOOLS = ["qemu-system-x86_64", "busybox", "cpio", "apt-get", "make", "xz", "setpriv", "perf"]
USER = 1000

KERNEL_OPTIONS = (
    "console=ttyS0 loglevel=5 panic=-1 mitigations=off nokaslr tsc=reliable tsc_early_khz=2500000 "
    "no_timer_check nowatchdog cryptomgr.notests init_on_alloc=0 ftrace=nop "
    "rcupdate.rcu_cpu_stall_suppress=1 rcupdate.rcu_expedited=1"
)

# Every job starts from the same settings, whatever the one before it changed.
PROLOGUE = """
. /helpers.sh
await fails pt_is_open
echo {paranoid} >/proc/sys/kernel/perf_event_paranoid
echo {ptrace_scope} >/proc/sys/kernel/yama/ptrace_scope
echo 516 >/proc/sys/kernel/perf_event_mlock_kb
rm -f /.dockerenv
if ! grep -qs {broadwell} /sys/module/intel_pt_standin/parameters/broadwell; then
    rmmod intel_pt_standin 2>/dev/null || true
    insmod /standin.ko broadwell={broadwell}
fi
echo N >/sys/module/intel_pt_standin/parameters/kernel_mtcs
{as_root}
exec /usr/bin/setpriv --reuid {uid} --regid {uid} --clear-groups /busybox sh -e script.sh
"""


def cached(name, make):
    """A file or folder that outlives the test run, made by `make` if it is not there."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tickwise/guest"
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / name).exists():
            make(cache / name)
    return cache / name


def digest(paths):
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


def fetch_kernel():
    return cached(
        "kernel-" + digest([HERE / "fetch-kernel"]),
        lambda path: subprocess.run([HERE / "fetch-kernel", path], check=True),
    )


def pack_initramfs(root, archive):
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    command = ["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", archive]
    subprocess.run(command, input=names, text=True, cwd=root, check=True)
    return archive


def build_initramfs(scratch):
    kernel = fetch_kernel()

    def build_module(path):
        folder = shutil.copytree(HERE / "module", scratch / "module")
        command = ["make", "-s", "-j2", "-C", kernel / "build", f"M={folder}", "modules"]
        subprocess.run(command, check=True)
        subprocess.run(["strip", "-g", "-o", path, folder / "intel_pt_standin.ko"], check=True)

    sources = sorted((HERE / "module").iterdir()) + [kernel / "build/Module.symvers"]
    root = scratch / "root"
    shutil.copytree(kernel / "modules", root / "modules")
    shutil.copy(cached(f"standin-{digest(sources)}.ko", build_module), root / "standin.ko")
    shutil.copy(shutil.which("busybox"), root / "busybox")
    for name in ("init", "helpers.sh"):
        shutil.copy(HERE / name, root)
        (root / name).chmod(0o755)
    return kernel / "vmlinux", pack_initramfs(root, scratch / "initramfs")


@dataclass
class Job:
    """What a script left behind. Its folder was its HOME too, so it holds the kept images."""

    folder: Path
    status: int

    def read(self, name):
        return (self.folder / name).read_text(errors="replace")

    @property
    def stdout(self):
        return self.read("stdout")

    @property
    def stderr(self):
        return self.read("stderr")


class Machine:
    """Boots on first use, and again after a job that hung. Programs in `bin` are on its PATH."""

    def __init__(self, share):
        self.share = share
        self.bin = share / "bin"
        self.bin.mkdir()
        self.bin.chmod(0o755)
        (share / "jobs").mkdir()
        self.console = share / "console"
        self.kernel, self.initramfs = build_initramfs(share)
        self.qemu = None
        self.jobs = 0

    def boot(self):
        command = ["setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64", "-nodefaults"]
        command += ["-accel", "tcg", "-smp", "2", "-m", "1G", "-nic", "none", "-display", "none"]
        command += ["-cpu", "max,vendor=GenuineIntel,family=6,model=85,la57=off", "-no-reboot"]
        command += ["-kernel", self.kernel, "-initrd", self.initramfs]
        command += ["-append", f"{KERNEL_OPTIONS} share={self.share}"]
        command += ["-serial", f"file:{self.console}", "-serial", "stdio"]
        for tag, path, access in [
            ("usr", "/usr", ",readonly=on"),
            ("bin", self.bin, ",readonly=on"),
            ("jobs", self.share / "jobs", ""),
        ]:
            options = f"mount_tag={tag},security_model=none,multidevs=remap{access}"
            command += ["-virtfs", f"local,path={path},{options}"]
        self.qemu = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self.console_seen = 0
        assert self.reply(timeout=240) == "ready"
        self.new_kernel_log()

    def stop(self):
        if self.qemu:
            self.qemu.kill()
            self.qemu.communicate()
            self.qemu = None

    def new_kernel_log(self):
        """What the kernel has printed since this was last asked."""
        text = self.console.read_text(errors="replace")
        fresh, self.console_seen = text[self.console_seen:], len(text)
        return fresh

    def reply(self, timeout):
        ready = select.select([self.qemu.stdout], [], [], timeout)[0]
        line = self.qemu.stdout.readline() if ready else b""
        if not line:
            self.stop()
            raise AssertionError(f"the guest is silent; its console:\n{self.new_kernel_log()}")
        return line.decode().strip()

    def run(self, script, *, status=0, uid=USER, paranoid=2, ptrace_scope=0, broadwell=False,
            as_root="", timeout=150):
        """Runs a script under `sh -e`, by default as an ordinary user, after `as_root`."""
        if not self.qemu:
            self.boot()
        self.jobs += 1
        folder = self.share / "jobs" / str(self.jobs)
        folder.mkdir()
        (folder / "script.sh").write_text(". /helpers.sh\n" + script)
        (folder / "job.sh").write_text(PROLOGUE.format(
            uid=uid, paranoid=paranoid, ptrace_scope=ptrace_scope, as_root=as_root,
            broadwell="Y" if broadwell else "N"))
        self.qemu.stdin.write(f"{self.jobs}\n".encode())
        job = Job(folder, int(self.reply(timeout)))
        new_kernel_log = self.new_kernel_log()
        assert not re.search("WARNING:|BUG:|Oops", new_kernel_log), new_kernel_log
        assert job.status == status, job.stdout + job.stderr
        return job
