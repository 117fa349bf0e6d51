"""Makes stored recordings of this release, in fixtures/recordings. Never replace an earlier one.

    PYTHONPATH=tests python3 -m robust.store VERSION [NAME]...

The names are in `main`; by default it makes all.
"""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from encoder import encode
from guest.machine import Machine
from support import FIXTURES, TICKWISE, run, tickwise

STORE = FIXTURES / "recordings"
# A recording names its program's path, which should say nothing about the machine.
PROGRAM = Path("/tmp/sample")


def record(folder, *options):
    run("tickwise", "run", *options, "--", PROGRAM, executable=TICKWISE, cwd=folder)
    return folder / "tickwise.data"


def by_step(folder):
    return record(folder, "--source", "step", "--region", "round_of")


def with_summary(folder):
    return record(folder, "--source", "step", "--summary", "--trigger", "round_of",
                  "--max-snapshots", 3)


def by_probe(folder):
    return record(folder, "--source", "probe", "--trigger", "round_of", "--slowest", 3,
                  "--capture", "arg0")


def probed_summary(folder):
    return record(folder, "--source", "probe", "--summary", "--trigger", "round_of",
                  "--max-snapshots", 3)


def by_encoder(folder):
    return encode(by_step(folder), folder / "timed.data", "--noretcomp", "--stall", "leaf,5us,6")


def by_pt(folder):
    machine = Machine(folder)
    try:
        for program in (TICKWISE, PROGRAM):
            shutil.copy(program, machine.bin)
        job = machine.run("tickwise run --source pt --trigger round_of --max-snapshots 3 -- sample")
    finally:
        machine.stop()
    return job.folder / "tickwise.data"


def store(recording, bundle):
    """Packs it without the vDSO, which is the kernel's code and not ours."""
    packed, plain = recording.parent / "packed", recording.parent / "plain"
    tickwise("pack", recording, "--images", PROGRAM, "-o", f"{packed}.zst")
    run("zstd", "-d", f"{packed}.zst")
    with tarfile.open(packed) as whole, tarfile.open(plain, "w") as ours:
        for member in whole:
            if not member.name.endswith("/vdso"):
                ours.addfile(member, whole.extractfile(member))
    run("zstd", "-19", plain, "-o", bundle)
    bundle.chmod(0o644)


def main(version, *sources):
    makers = {"step": by_step, "pt": by_pt, "pt-timed": by_encoder, "probe": by_probe,
              "step-summary": with_summary, "probe-summary": probed_summary}
    os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    run("gcc", "-O0", "-g", "-static", "-nostdlib", "-fno-stack-protector", "-Wl,--build-id",
        f"-ffile-prefix-map={STORE}=.", "sample.c", "-o", PROGRAM, cwd=STORE)
    for source in sources or makers:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["HOME"] = folder
            store(makers[source](Path(folder)), STORE / f"{source}-{version}.bundle")
    PROGRAM.unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
