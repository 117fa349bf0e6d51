"""The readers from conda-forge that readers.sh installs."""

import json
import subprocess
from pathlib import Path

import pytest

from support import CACHE, require


def installed(name):
    path = CACHE / "readers" / name
    if not path.exists():
        pytest.skip(f"{name} is not installed: tests/export/readers.sh needs micromamba")
    return path


@pytest.fixture(scope="session")
def pprof():
    return installed("pprof")


@pytest.fixture(scope="session")
def perfetto():
    """Gives the rows of SQL queries on a trace, which must have loaded without errors."""
    # Optimising ten megabytes of WebAssembly would take longer than all the queries.
    command = [require("node"), "--liftoff", "--no-wasm-tier-up", "--wasm-lazy-compilation",
               Path(__file__).with_name("trace_processor.js"),
               installed("trace_processor.wasm").parent]
    error_stats = "select name, value from stats where value > 0 and severity != 'info'"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          encoding="utf-8") as node:
        def query(trace, *queries):
            request = {"trace": str(trace), "queries": [error_stats, *queries]}
            print(json.dumps(request), file=node.stdin, flush=True)
            errors, *answers = json.loads(node.stdout.readline())
            assert errors == []
            return answers[0] if len(answers) == 1 else answers

        yield query
