"""top in a real terminal, tmux."""

import os
import re
import shlex
import signal
import socket
import subprocess
import time

import pytest
from collector.stepping import wait_until
from support import TICKWISE, require, rows, run, tickwise

# sh does not mend the terminal's modes after a command, as an interactive shell would.
SCRIPT = """stty -g >before
sh -c 'echo $$ >pid; exec "$@"' - {command}
echo "status $?"
read -r line
stty -g >after
echo checked
read -r line"""


class Terminal:
    def __init__(self, folder, *arguments):
        self.folder = folder
        command = shlex.join(map(str, [TICKWISE, "top", "--interval", "100ms", *arguments]))
        self.tmux("new-session", "-d", "-x", 100, "-y", 30, "sh", "-c",
                  SCRIPT.format(command=command))

    def tmux(self, *words, **options):
        return run(require("tmux"), "-u", "-f", "/dev/null", "-S", "socket", *words,
                   cwd=self.folder, **options).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def screen(self):
        return re.sub(r" +$", "", self.tmux("capture-pane", "-pJ"), flags=re.M)

    def wait_for(self, pattern):
        deadline = time.monotonic() + 60
        while not (found := re.search(pattern, text := self.screen(), re.M)):
            assert time.monotonic() < deadline, f"{pattern} is not in\n{text}"
            time.sleep(0.02)
        return found

    def pid(self):
        return int((self.folder / "pid").read_text())

    def assert_restored(self):
        wait_until(lambda: self.tmux("display", "-p", "#{alternate_on}#{cursor_flag}") == "01\n")
        self.press("Enter")
        self.wait_for("^checked")
        assert (self.folder / "before").read_text() == (self.folder / "after").read_text()


@pytest.fixture
def terminal(tmp_path):
    opened = []

    def start(*arguments):
        opened.append(Terminal(tmp_path, *arguments))
        return opened[0]

    yield start
    for each in opened:
        each.tmux("kill-server", status=None)


def test_keys_sort_filter_and_show_details(terminal, running):
    top = terminal("--source", "probe", "--max-overhead", 1000, running.pid)
    top.wait_for(r"zap\\x1b\[2J$")
    top.press("a", "Right")
    top.wait_for(r"▼calls/s.*\n.* checksum$")
    top.press("Left", "Left")
    top.wait_for(r"▲function\n.* checksum\n.* parse\n.* store$")
    top.press("/", "SUMx", "BSpace", "Enter")
    top.wait_for(r"function\n.* checksum\n\n")
    top.press("Enter")
    found = top.wait_for(r"caller\n.*s +([\d,.]+) +(\w+)\n.*s +([\d,.]+) +(\w+)$[^█]*█")
    rates = {found[i + 1]: float(found[i].replace(",", "")) for i in (1, 3)}
    assert rates["parse"] == pytest.approx(3 * rates["store"], rel=0.2)
    top.press("?")
    top.wait_for("Sort by another column")
    top.press("C-z")
    top.wait_for("cannot be suspended")
    top.press("q")
    top.wait_for("^status 0")
    top.assert_restored()
    assert running.poll() is None and not (top.folder / "tickwise.data").exists()


def test_it_follows_the_size_of_the_window(terminal, running):
    top = terminal("--source", "probe", running.pid)
    top.wait_for("parse$")
    top.press("Space")
    top.wait_for("FROZEN")
    for width, height in ((1, 1), (30, 8), (140, 50)):
        top.tmux("resize-window", "-x", width, "-y", height)
        if height > 1:
            top.wait_for(rf"\A(.{{0,{width}}}\n){{{height - 1}}}FROZEN.*\n\Z")
    top.wait_for("parse$")


@pytest.mark.parametrize("source, threshold", [("probe", "390ms"), ("step", "500000insn")])
def test_a_key_catches_the_next_slow_call(terminal, running, source, threshold):
    top = terminal("--source", source, "--filter", "store", running.pid)
    top.wait_for(" store$")
    top.press("S", "soon", "Enter")
    top.wait_for("No snapshot: .*soon")
    top.press("S", threshold, "Enter")
    top.wait_for("Waiting for a call slower than")
    assert not (top.folder / "tickwise.data").exists()
    running.send_signal(signal.SIGUSR1)
    command = top.wait_for("Caught it: tickwise (.*)")[1].split()
    # It can be read while top goes on, and afterwards.
    assert "compact" in rows(*command, cwd=top.folder)[0]["path"]
    top.press("q")
    top.wait_for("^status 0")
    assert "compact" in rows(*command, cwd=top.folder)[0]["path"]


@pytest.mark.parametrize("end, status", [
    ("C-c", 0), (signal.SIGTERM, 0), (signal.SIGKILL, 137), (signal.SIGABRT, 134)])
def test_the_terminal_is_restored_however_it_ends(terminal, running, end, status):
    top = terminal("--source", "probe", running.pid)
    top.wait_for("parse$")
    top.press(end) if end == "C-c" else os.kill(top.pid(), end)
    # After a kill, the shell may print its line before the screen is given back.
    if not status:
        top.wait_for("^status 0")
    top.assert_restored()
    assert running.poll() is None


def test_what_a_command_prints_is_held_until_the_screen_is_gone(terminal, service):
    top = terminal("--source", "probe", "--", service)
    assert "serving" not in top.wait_for("parse$").string
    top.press("q")
    pid = int(top.wait_for(r"^serving as (\d+)\n(.*\n)*status 0")[1])
    top.assert_restored()
    assert not os.path.exists(f"/proc/{pid}")


def test_a_command_that_ends_leaves_a_table_of_its_run(terminal, service):
    top = terminal("--source", "probe", "--", service, 200)
    top.wait_for(r"^serving as \d+\n0.0 s to (.*\n)*.* parse\n(.*\n)*status 7")
    top.assert_restored()


def test_redis_under_load(terminal, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    server = subprocess.Popen([require("redis-server"), "--bind", "127.0.0.1", "--port", port,
                               "--save", ""], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    load = None
    try:
        assert any("Ready to accept" in line for line in server.stdout)
        client = ["-h", "127.0.0.1", "-p", port]
        load = subprocess.Popen(["redis-benchmark", *client, "-t", "set", "-r", "100000", "-l"],
                                stdout=subprocess.DEVNULL)
        top = terminal("--source", "probe", server.pid)
        top.wait_for(r"Dropped by --max-overhead 10: \d+ functions")
        top.press("/", "serverCron", "Enter", "a")
        top.wait_for(r"function\n.*s +[\d.]+ .*s .*s +serverCron\n\n")
        top.press("s")
        command = top.wait_for("Caught it: tickwise (.*)")[1].split()
        top.press("q")
        top.wait_for("^status 0")
        assert tickwise(*command, cwd=tmp_path).stdout.startswith("This call of serverCron")
        assert run("redis-cli", *client, "ping").stdout == "PONG\n" and load.poll() is None
    finally:
        for process in filter(None, (load, server)):
            process.kill()
            process.communicate()
