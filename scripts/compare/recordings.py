"""The recordings that both binaries read. The old binary makes each one once."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.decode import workloads

from .builds import ROOT, Baseline, file_digest, locked, output_of

# Name: source and compiler flags, options of `run`, and the function that commands ask about.
RECORDED = {
    "step-tree": ("report/tree.c -O0", "--region serve", "parse"),
    "step-rehash": ("report/rehash.c -O2 -static", "--region serve", "handle"),
    "step-old": ("report/change.c -O2 -static", "--region serve", "parse"),
    "step-new": ("report/change.c -O2 -static -DROUNDS=24 -DINLINE_TRIM", "--region serve", "trim"),
    "step-threads": ("report/threads.c -O0 -static -pthread", "--region work", "step"),
    "step-shop": ("export/shop.c -O2 -static -pthread -fno-inline", "--full", None),
    "step-signals": ("timeline/signals.c -O2 -static", "--region scenario", "sends"),
    "step-longjmp": ("timeline/longjmp.c -O2 -static", "--region scenario", None),
    "step-fibers": ("timeline/fibers.c -O2 -static", "--region scenario", None),
    "step-fork": ("timeline/processes.c -O2 -static", "--full", None),
    "step-jit": ("timeline/generated.c -O2 -static", "--region scenario", "scenario"),
    "step-inlined": ("timeline/inlined.c -O2 -static", "--region scenario", "inner"),
    "step-throw": ("timeline/exceptions.cpp -O2 -static", "--region rethrower", "thrower"),
    "step-rust": ("code/indexing.rs -O", "--region workload", "by_index"),
    "probe-lock": ("report/lock.c -O2 -pthread", "--trigger handle --slowest 2", "handle"),
    "probe-rehash": ("report/rehash.c -O2", "--trigger handle --slowest 1", "handle"),
    "probe-threads": ("report/threads.c -O0 -pthread", "--full", "step"),
    "probe-signals": ("timeline/signals.c -O2", "--full", "sends"),
    "probe-throw": ("timeline/exceptions.cpp -O2", "--full", "recursive"),
    "probe-light": ("report/tree.c -O0", "--region serve --timing light", "parse"),
}

# Name: the step recording to replay, and options of the test encoder.
SIMULATED = {
    "pt-stall": ("step-rehash", "--noise 0.5 --stall rehash,20us --off-cpu checksum,1ms,7"),
    "pt-overflows": ("step-tree", "--noise 0.5 --overflows 0.004 --interrupts 0.003 --psb 256"),
    "pt-coarse": ("step-shop", "--no-cyc --noretcomp --drop-mtcs 0.1 --overflows 0.001"),
    "pt-wrapped": ("step-rehash", "--noise 0.5 --size 80K --ring 64K --copies 2 --psb 4K "
                                  "--overflows 0.0002 --frequency-changes 0.001 --defer-tips"),
}


@dataclass
class Recording:
    name: str
    path: Path
    digest: str
    values: dict[str, str]  # for the placeholders in commands
    long: bool = False


class Recordings:
    def __init__(self, old: Baseline) -> None:
        self.old = old
        self.folder = old.folder / "recordings"
        self.source = old.folder / "source"

    def cached(self, name: str, recipe: object, create: Callable[[Path], object]) -> Path:
        """Calls `create` unless the file exists and was made by the same recipe."""
        path, note = self.folder / name, self.folder / f"{name}.recipe"
        with locked(path):
            if not note.exists() or note.read_text() != repr(recipe):
                path.unlink(missing_ok=True)
                create(path)
                note.write_text(repr(recipe))
        return path

    def record(self, name: str) -> Path:
        program, options, _ = RECORDED[name]
        source, *flags = program.split()

        def create(path: Path) -> None:
            binary = self.folder / f"{name}.build" / Path(source).stem
            binary.parent.mkdir(exist_ok=True)
            compiler = {".c": ["gcc"], ".cpp": ["g++"], ".rs": ["rustc", "--edition=2021"]}
            output_of(*compiler[Path(source).suffix], "-g", self.source / "fixtures" / source,
                      *flags, "-o", binary)
            done = subprocess.run(
                [self.old.tickwise, "run", "--source", name.split("-")[0], *options.split(),
                 "-o", path, "--", binary], capture_output=True, env=self.old.environment())
            if not path.exists():  # the exit status is the fixture's own
                sys.exit(f"cannot record {name}: {done.stderr.decode(errors='replace')}")
        return self.cached(name, (program, options), create)

    def simulate(self, name: str, stepped: Path, options: str) -> Path:
        return self.cached(name, (file_digest(stepped), options), lambda path: output_of(
            self.old.encoder(), *options.split(), stepped, path, env=self.old.environment()))

    def damage(self, name: str, intact: Path, change: Callable[[bytes], bytes]) -> Path:
        damaged = change(intact.read_bytes())
        return self.cached(name, (file_digest(intact), len(damaged)),
                           lambda path: path.write_bytes(damaged))

    def copy(self, name: str, original: Path) -> Path:
        return self.cached(name, file_digest(original), lambda path: shutil.copy(original, path))

    def benchmark(self, workload: str, size: str) -> Path:
        def step(path: Path) -> None:
            workloads.stepped(self.old.tickwise, self.folder, workload,
                              self.old.environment()).rename(path)
        stepped = self.cached(f"step-{workload}", None, step)
        return self.simulate(f"bench-{workload}-{size}", stepped,
                             " ".join([*workloads.CLOCK, "--size", size]))

    def rows(self, path: Path, *command: str) -> Any:
        done = subprocess.run([self.old.tickwise, *command, "--format", "json", path],
                              capture_output=True, env=self.old.environment())
        return None if done.returncode else json.loads(done.stdout)

    def find_values(self, path: Path, function: str | None) -> dict[str, str]:
        """A function, call, thread and time range that the recording holds, if it holds any."""
        profile = self.rows(path, "report", "--sort", "total") or []
        repeated = [row["function"] for row in profile
                    if (row["calls"] or 0) > 1 and not row["function"].startswith("[")]
        calls = self.rows(path, "calls", "--all", "--sort", "duration", "--limit", "4")
        call = calls[-1] if calls else {"id": 1, "tid": 1, "duration": 1000, "unit": "ns"}
        unit = "ns" if call["unit"] == "ns" else "insn"
        return {"function": function or [*repeated, "main"][0], "id": str(call["id"]),
                "tid": str(call["tid"]), "short": f"{int(call['duration']) // 8 + 1}{unit}",
                "long": f"{int(call['duration']) + 2}{unit}"}

    def describe(self, path: Path, function: str | None = None, long: bool = False) -> Recording:
        def create(output: Path) -> None:
            print(f"Made {path.name}", file=sys.stderr)
            output.write_text(json.dumps(self.find_values(path, function)))
        digest = file_digest(path)
        values = self.cached(f"{path.name}.json", (digest, function), create)
        return Recording(path.name, path, digest, json.loads(values.read_text()), long)

    def real(self) -> Iterator[Path]:
        folders = [f"{ROOT.parent}/shared/recordings", os.environ.get("TICKWISE_RECORDINGS")]
        found = {path.name: path for folder in filter(None, folders)
                 for path in sorted(Path(folder).rglob("*")) if is_perf_data(path)}
        if not found:
            print("Skipping real recordings: TICKWISE_RECORDINGS has none", file=sys.stderr)
        return (self.copy(f"real-{name}", path) for name, path in found.items())

    def all(self, long: bool) -> Iterator[Recording]:
        for bundle in sorted((self.source / "fixtures" / "recordings").glob("*.bundle")):
            yield self.describe(self.copy(f"stored-{bundle.name}", bundle), "round_of")
        yield from map(self.describe, self.real())
        for name, (_, _, function) in RECORDED.items():
            yield self.describe(self.record(name), function)
        for name, (stepped, options) in SIMULATED.items():
            yield self.describe(self.simulate(name, self.record(stepped), options),
                                RECORDED[stepped][2])
        intact = self.folder / "pt-wrapped"
        yield self.describe(self.damage("bad-truncated", intact, truncate), "handle")
        yield self.describe(self.damage("bad-packets", intact, overwrite_middle), "handle")
        for workload in workloads.TITLES if long else ():
            yield self.describe(self.benchmark(workload, "4M"), long=True)


def is_perf_data(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(8) == b"PERFILE2"


def truncate(data: bytes) -> bytes:
    return data[:len(data) * 2 // 3]


def overwrite_middle(data: bytes) -> bytes:
    at = len(data) // 3
    return data[:at] + bytes(range(200)) + data[at + 200:]
