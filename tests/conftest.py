"""Gives pytest a --tap option, through which meson counts each test."""

import os
import signal

import pytest

pytest.register_assert_rewrite("support")


class TapReporter:
    def __init__(self, stream):
        self.stream = stream
        self.count = 0

    def report(self, report):
        self.count += 1
        name = report.nodeid.replace("#", " ")
        line = f"{'not ok' if report.failed else 'ok'} {self.count} - {name}"
        if report.skipped:
            line += " # SKIP " + str(report.longrepr[-1]).replace("\n", " ")
        print(line, file=self.stream, flush=True)

    def pytest_collectreport(self, report):
        if not report.passed:
            self.report(report)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.report(report)

    def pytest_sessionfinish(self):
        print(f"1..{self.count}", file=self.stream, flush=True)


def pytest_addoption(parser):
    parser.addoption("--tap", action="store_true", help="write TAP to descriptor 3")


def pytest_configure(config):
    if config.getoption("--tap"):
        config.pluginmanager.register(TapReporter(os.fdopen(3, "w")))


@pytest.fixture(scope="session", autouse=True)
def private_image_cache(tmp_path_factory):
    """Keeps the images of test recordings out of the user's own ~/.debug."""
    home = os.path.expanduser("~")
    for name, folder in (("RUSTUP_HOME", ".rustup"), ("XDG_CACHE_HOME", ".cache")):
        os.environ.setdefault(name, os.path.join(home, folder))
    os.environ["HOME"] = str(tmp_path_factory.mktemp("home"))
    for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER", "COLUMNS", "DEBUGINFOD_URLS"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session", autouse=True)
def children_get_default_signals():
    """Under nohup or in the background these are ignored, and children would inherit that."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
