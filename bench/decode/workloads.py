"""The traces of the decode benchmarks.

Each workload is recorded once by `step`, and then played by the test encoder with CYC timing, more
than once if its trace is not large enough."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
TITLES = {"library": "SQLite", "compiler": "GCC's C++ parser", "loops": "zlib"}
CLOCK = ["--cpi", "0.5", "--noise", "0.5"]
AS_RECORDED = ["--noretcomp", "--core", "p"]  # what `pt` asks for, and a P-core's overflows
LONG_TRACE = 100_000_000  # instructions; the encoder holds all their branches in memory

Command = list[str | Path]


def output_of(command: Command, env: dict[str, str] | None = None) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, errors="replace",
                          env=env).stdout


def cc1plus() -> str:
    return output_of(["g++", "-print-prog-name=cc1plus"]).strip()


def long_trace(tickwise: Path, folder: Path, name: str, instructions: int = LONG_TRACE) -> Path:
    """The start of a real program's run. It is kept in `folder`, and its images under $HOME."""
    recording = folder / f"{name}-{instructions}.step"
    if recording.exists():
        return recording
    programs = HERE.parent / "step"
    command: Command = [folder / name]
    if name == "compiler":
        source = folder / "compiled.ii"
        output_of(["g++", "-E", programs / "compiled.cpp", "-o", source])
        command = [cc1plus(), "-quiet", "-fpreprocessed", source, "-o", os.devnull]
    elif name == "library":
        output_of(["gcc", "-O2", "-g", "-DROWS=7000", HERE / "library.c", "-lsqlite3",
                   "-o", *command])
    else:
        output_of(["gcc", "-O2", "-g", programs / "deflate.c", "-lz", "-o", *command])
        command.append("1024")
    partial = folder / f"{name}.partial"
    output_of([tickwise, "run", "--source", "step", "--full", "--duration", f"{instructions}insn",
               "-o", partial, "--", *command])
    return partial.rename(recording)


def stepped(tickwise: Path, folder: Path, name: str, env: dict[str, str] | None = None) -> Path:
    """A stretch so short that a version that can only single-step records it in a minute."""
    recording = folder / f"{name}.step"
    if recording.exists():
        return recording
    print(f"recording {name}, once", file=sys.stderr)
    command: Command = [folder / name]
    if name == "compiler":
        command = [cc1plus(), "-quiet", "-nostdinc", HERE / "compiled.cpp", "-o", os.devnull]
    else:
        output_of(["gcc", "-O2", "-g", HERE / f"{name}.c", "-lsqlite3", "-o", *command])
    region = "c_parse_file" if name == "compiler" else "work"
    partial = folder / f"{name}.partial"
    output_of([tickwise, "run", "--source", "step", "--full", "--region", region,
               "-o", partial, "--", *command], env)
    return partial.rename(recording)


def encode(encoder: Path, recording: Path, output: Path, *options: str) -> Path:
    output_of([encoder, *CLOCK, *options, recording, output])
    return output
