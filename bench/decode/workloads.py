"""The traces of the decode benchmarks.

Each workload is single-stepped once, and then replayed by the test encoder with CYC timing until
its trace is large enough."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
TITLES = {"library": "SQLite", "compiler": "GCC's C++ parser", "loops": "Tight loops"}
CLOCK = ["--cpi", "0.5", "--noise", "0.5"]

Command = list[str | Path]


def output_of(command: Command, env: dict[str, str] | None = None) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, errors="replace",
                          env=env).stdout


def stepped(tickwise: Path, folder: Path, name: str, env: dict[str, str] | None = None) -> Path:
    """The recording is kept in `folder`, and its images under $HOME."""
    recording = folder / f"{name}.step"
    if recording.exists():
        return recording
    print(f"single-stepping {name}, once", file=sys.stderr)
    command: Command = [folder / name]
    if name == "compiler":
        command = [output_of(["g++", "-print-prog-name=cc1plus"]).strip(), "-quiet",
                   "-nostdinc", HERE / "compiled.cpp", "-o", os.devnull]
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
