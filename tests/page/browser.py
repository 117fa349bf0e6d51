"""Drives the timeline page in headless Chromium, for its tests, benchmark and screenshot."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
NODE_MODULES = HERE.parents[1] / "node_modules"
CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")


def missing_dependency():
    """Why no browser can be driven here, or None."""
    if not CHROMIUM:
        return "chromium is not on PATH, nor named by CHROMIUM"
    if not shutil.which("node") or not (NODE_MODULES / "playwright-core").exists():
        return "playwright-core is not installed: run npm ci"
    return None


class Browser:
    """Calling it calls a method of Playwright's page: browser("mouse.move", 10, 20)."""

    def __init__(self, pixel_ratio=1):
        self.node = subprocess.Popen(["node", HERE / "browser.js", CHROMIUM, str(pixel_ratio)],
                                     stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                     encoding="utf-8")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.node.communicate(timeout=60)

    def __call__(self, method, *arguments):
        print(json.dumps([method, *arguments]), file=self.node.stdin, flush=True)
        reply = json.loads(self.node.stdout.readline())
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply["value"]

    def visit(self, path, width=1366, height=700, theme="light"):
        self("setViewportSize", {"width": width, "height": height})
        self("emulateMedia", {"colorScheme": theme})
        self("evaluate", "location.protocol === 'file:' && localStorage.clear()")
        self("goto", Path(path).resolve().as_uri())

    def open(self, path, **options):
        """Loads a timeline page, and waits until all of it is there."""
        self.visit(path, **options)
        self("waitForSelector", "#latency h2")

    def reload(self):
        """Loads the page again, once its address has caught up with what it shows."""
        self.wait_for_paint()
        self("evaluate", "dispatchEvent(new Event('blur'))")
        self("reload")
        self("waitForSelector", "#latency h2")

    def wait_until(self, expression):
        """Playwright's own waitForFunction needs eval, which the page forbids."""
        deadline = time.monotonic() + 60
        while not self("evaluate", expression):
            assert time.monotonic() < deadline, expression
            self.wait_for_paint()

    def wait_for_paint(self):
        """Waits until what was just done has been drawn."""
        self("evaluate", "new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))")
