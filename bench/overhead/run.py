#!/usr/bin/env python3
"""Measures what --max-overhead 10 costs Redis and SQLite, and explains a planted slow command.
It also measures what `top` costs them.

Usage: run.py BUILD [ROUNDS [redis|sqlite ...]]

The cost is the program's own CPU time for a fixed amount of work that begins with the attach, so
it includes the moments before the first probes are dropped. A traced and an untraced copy take
turns at small steps of that work, so that changes in the machine's speed affect both equally."""

import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TARGET = 15  # percent more CPU time
STEPS = 40
BOUND = ["--max-overhead", "10"]


def cpu_seconds(pid: int) -> float:
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


class Program:
    """A running program, with some steady work and one slow command."""
    name = ""
    options: list[str] = []
    trigger = ""
    cause = ""  # the function that the explanation must lead to
    process: "subprocess.Popen[str]"

    def __init__(self, folder: Path) -> None:
        raise NotImplementedError

    def work(self, step: int) -> None:
        raise NotImplementedError

    def slow_command(self) -> None:
        raise NotImplementedError


class Redis(Program):
    name = "Redis"
    trigger = "processCommand"
    cause = "keysCommand"
    pipeline = 1
    requests = 5000  # in a step

    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = str(free.getsockname()[1])
        self.process = subprocess.Popen(
            ["redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", "",
             "--enable-debug-command", "local"], cwd=folder, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        if not any("Ready to accept" in line for line in self.process.stdout):
            sys.exit("redis-server did not start")
        self.client("redis-cli", "debug", "populate", "300000")

    def client(self, program: str, *arguments: str) -> None:
        subprocess.run([program, "-h", "127.0.0.1", "-p", self.port, *arguments], check=True,
                       stdout=subprocess.DEVNULL, timeout=600)

    def work(self, step: int) -> None:
        # One kind of command after another, so the hot functions change as it goes.
        tests = ["set", "get", "incr", "lpush", "rpop", "sadd", "hset", "zadd"]
        self.client("redis-benchmark", "-q", "-n", str(self.requests), "-P", str(self.pipeline),
                    "-t", tests[step * len(tests) // STEPS])

    def slow_command(self) -> None:
        self.client("redis-cli", "keys", "*nothing*")


class PipelinedRedis(Redis):
    name = "Redis, pipelines of 16"
    pipeline = 16
    requests = 50000


class SQLite(Program):
    name = "SQLite"
    options = ["--only", "libsqlite3.so*"]
    trigger = "sqlite3_step"
    cause = "sqlite3_randomness"

    def __init__(self, folder: Path) -> None:
        self.process = subprocess.Popen(["sqlite3", "-bail", ":memory:"], cwd=folder, text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.execute("create table t(id integer primary key, k, v); create index by_k on t(k);")

    def execute(self, statements: str) -> None:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(f".output /dev/null\n{statements}\n.output\nselect 'done';\n")
        self.process.stdin.flush()
        assert self.process.stdout.readline() == "done\n"

    def work(self, step: int) -> None:
        # It fills the table, and then queries and updates it.
        part = step % (STEPS // 2)
        rows = range(part * 30000, (part + 1) * 30000, 200)
        self.execute("\n".join(
            f"insert into t select value, value * 7919 % 10007, printf('row %d', value) "
            f"from generate_series({first}, {first + 199});" if step == part else
            f"select count(*), max(v) from t where k = {first % 10007};"
            f"update t set v = upper(v) where id between {first} and {first + 99};"
            f"select v from t where id between {first} and {first + 199} order by v desc limit 1;"
            for first in rows))

    def slow_command(self) -> None:
        self.execute("select length(randomblob(50000000));")


@contextmanager
def running(kind: type[Program], folder: Path) -> Iterator[Program]:
    program = kind(folder)
    with program.process:
        try:
            yield program
        finally:
            program.process.kill()


@contextmanager
def attached(tickwise: Path, program: Program, folder: Path, words: list[str]) -> Iterator[None]:
    command = [str(tickwise), *words, "--source", "probe", *program.options,
               str(program.process.pid)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                          text=True, env={**os.environ, "HOME": str(folder)}) as tracer:
        try:
            assert tracer.stderr
            if not any("recording process" in line for line in tracer.stderr):
                sys.exit(f"tickwise could not attach to {program.name}")
            yield
        finally:
            tracer.send_signal(signal.SIGINT)
            tracer.communicate()


def cpu_ratio(tickwise: Path, kind: type[Program], folder: Path, words: list[str]) -> float:
    with running(kind, folder) as plain, running(kind, folder) as traced:
        with attached(tickwise, traced, folder, words):
            before = [cpu_seconds(program.process.pid) for program in (plain, traced)]
            for step in range(STEPS):
                for program in (plain, traced) if step % 2 else (traced, plain):
                    program.work(step)
            after = [cpu_seconds(program.process.pid) for program in (plain, traced)]
            traced.slow_command()
    return (after[1] - before[1]) / (after[0] - before[0])


def show_added(ratios: list[float]) -> str:
    added = [100 * (ratio - 1) for ratio in (statistics.median(ratios), min(ratios), max(ratios))]
    return "{:+.0f}% ({:+.0f} to {:+.0f})".format(*added)


def measure(tickwise: Path, kind: type[Program], folder: Path, rounds: int) -> list[str]:
    def rows(*arguments: str) -> list[dict[str, object]]:
        done = subprocess.run([str(tickwise), *arguments, "--format", "json"], cwd=folder,
                              check=True, capture_output=True,
                              env={**os.environ, "HOME": str(folder)})
        return list(json.loads(done.stdout))

    attach = ["attach", "--trigger", kind.trigger, "--slowest", "3"]
    unbounded = cpu_ratio(tickwise, kind, folder, attach)
    ratios, explained = [], 0
    for _ in range(rounds):
        ratios.append(cpu_ratio(tickwise, kind, folder, attach + BOUND))
        explained += kind.cause in str(rows("explain", kind.trigger)[0]["text"])
    dropped = [row["probes"] == "dropped" for row in rows("probes") if row["probes"] != "none"]
    met = 100 * (statistics.median(ratios) - 1) <= TARGET
    top = [cpu_ratio(tickwise, kind, folder, ["top"]) for _ in range(rounds)]
    return [kind.name, f"{100 * (unbounded - 1):+.0f}%", show_added(ratios), "yes" if met else "no",
            f"{sum(dropped)} of {len(dropped):,}", f"{explained} of {rounds}", show_added(top)]


def main() -> None:
    kinds: dict[str, list[type[Program]]] = {"redis": [Redis, PipelinedRedis], "sqlite": [SQLite]}
    if len(sys.argv) < 2 or not set(sys.argv[3:]) <= set(kinds):
        sys.exit(__doc__)
    tickwise = Path(sys.argv[1]).resolve() / "tickwise"
    rounds = int(sys.argv[2]) if sys.argv[2:] else 5
    print(f"| More CPU time | All probes | `{' '.join(BOUND)}` | At most {TARGET}% "
          "| Functions dropped | Slow command explained | `top` |\n" + "| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[3:] or kinds:
            for kind in kinds[name]:
                print("| " + " | ".join(measure(tickwise, kind, Path(folder), rounds)) + " |",
                      flush=True)


if __name__ == "__main__":
    main()
