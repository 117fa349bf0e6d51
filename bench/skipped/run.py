#!/usr/bin/env python3
"""Counts the functions that probes skip in Debian's large programs, and why.

Usage: run.py BUILD [FILE ...]"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

LIB = "usr/lib/x86_64-linux-gnu"
# Language, package, and a glob for the file in it.
PROGRAMS = [
    ("C", "postgresql-15", "usr/lib/postgresql/15/bin/postgres"),
    ("C", "redis-tools", "usr/bin/redis-check-rdb"),  # the same file as redis-server
    ("C", "nginx", "usr/sbin/nginx"),
    ("C", "python3.11-minimal", "usr/bin/python3.11"),
    ("C", "qemu-system-x86", "usr/bin/qemu-system-x86_64"),
    ("C", "libc6", "lib/x86_64-linux-gnu/libc.so.6"),
    ("C", "libssl3", f"{LIB}/libcrypto.so.3"),
    ("C++", "mariadb-server-core", "usr/sbin/mariadbd"),
    ("C++", "gdb", "usr/bin/gdb"),
    ("C++", "libclang-cpp14", "usr/lib/llvm-14/lib/libclang-cpp.so.14"),
    ("Rust", "ripgrep", "usr/bin/rg"),
    ("Rust", "bat", "usr/bin/batcat"),
    ("Rust", "libstd-rust-1.63", f"{LIB}/librustc_driver-*.so"),
]
COLUMNS = {"No room": "no room for", "No bounds": "its bounds"}


def unpack(package: str, pattern: str, folder: Path) -> Path:
    subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True,
                   stderr=subprocess.DEVNULL)
    subprocess.run(["dpkg", "-x", next(folder.glob("*.deb")), folder], check=True)
    return next(folder.glob(pattern))


def survey(build: Path, language: str, path: Path) -> Counter[str]:
    """Prints the file's row, and gives its reasons."""
    plan = subprocess.run([build / "bench/skipped/plan", path], check=True, text=True,
                          stdout=subprocess.PIPE).stdout
    rows = [line.split("\t") for line in plan.splitlines()]
    functions = [reason for address, reason in rows if address != "0"]
    imports = [reason for address, reason in rows if address == "0"]
    reasons = Counter(filter(None, functions))
    columns = [sum(count for reason, count in reasons.items() if words in reason)
               for words in COLUMNS.values()]
    cells = [f"`{path.name}`", language, f"{len(functions):,}",
             f"{reasons.total() / len(functions):.2%}", *columns, reasons.total() - sum(columns),
             f"{sum(map(bool, imports))} of {len(imports):,}"]
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    return reasons


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    build, files = Path(sys.argv[1]), sys.argv[2:]
    headings = ["File", "Language", "Functions", "Skipped", *COLUMNS, "Other",
                "Imports that may miss calls"]
    print("| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    reasons: Counter[str] = Counter()
    for file in files:
        reasons += survey(build, "", Path(file))
    for language, package, pattern in [] if files else PROGRAMS:
        with tempfile.TemporaryDirectory() as folder:
            reasons += survey(build, language, unpack(package, pattern, Path(folder)))
    print("\n| Reason | Functions |\n|---|---|")
    for reason, count in reasons.most_common():
        print(f"| {reason} | {count} |")


if __name__ == "__main__":
    main()
