#!/usr/bin/env python3
"""Makes timeline.png: the page of a slow request, caught in examples/server.c just now.

usage: timeline.py BUILD_FOLDER
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
sys.path.insert(0, str(SOURCE / "tests"))
from page.browser import Browser, missing_dependency  # noqa: E402


def make_page(tickwise: Path, folder: str) -> Path:
    def run(*command: object) -> str:
        return subprocess.check_output([str(word) for word in command], cwd=folder, text=True,
                                       env={**os.environ, "HOME": folder})

    run("cc", "-O2", "-g", f"-fdebug-prefix-map={SOURCE}/=", f"-fdebug-prefix-map={folder}=.",
        SOURCE / "examples/server.c", "-o", "server")
    run(tickwise, "run", "--trigger", "handle_request", "--slower-than", "1ms", "--on-cpu",
        "--max-snapshots", "100", "--", "./server", 20_000_000)
    # On a busy machine the scheduler slows requests too. The picture is of the one it slowed least.
    calls = json.loads(run(tickwise, "calls", "--function", "compact_journal", "--max-depth", 0,
                           "--format", "json"))
    quietest = min(calls, key=lambda call: call["off_cpu"] or 0)
    run(tickwise, "export", "--snapshot", quietest["snapshot"], "-o", "timeline.html")
    return Path(folder) / "timeline.html"


def main(build: str) -> None:
    if missing_dependency():
        sys.exit(missing_dependency())
    with tempfile.TemporaryDirectory() as folder, Browser() as browser:
        browser.open(make_page(Path(build).resolve() / "tickwise", folder), width=1280, height=650)
        browser("click", "#why")
        browser("mouse.move", 0, 0)
        browser.wait_for_paint()
        browser("screenshot", {"path": str(HERE / "timeline.png")})


if __name__ == "__main__":
    main(*sys.argv[1:])
