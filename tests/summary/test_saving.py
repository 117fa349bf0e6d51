"""A summary is saved while it is made, so that a kill or a damaged copy loses little."""

import subprocess
import time

import pytest
from summary.summaries import calls_in_orders, calls_of, pages_in, report, shop
from support import TICKWISE, rows, tickwise


def wait_for_orders(data, count):
    deadline = time.monotonic() + 60
    while f"≥{count:,} " not in tickwise("latency", "order", data, status=None).stdout:
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """For each source, a recording that was read after 1,000 and 2,000 orders, and then killed."""
    folder = tmp_path_factory.mktemp("killed")
    recorders = {
        source: subprocess.Popen(
            [TICKWISE, "run", "--source", source, "--summary", "-o", folder / source, "--", shop(),
             "waits", "1000"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        for source in ("probe", "step")}
    try:
        for source, recorder in recorders.items():
            wait_for_orders(folder / source, 1000)
            recorder.stdin.write(b"!")
        for source in recorders:
            wait_for_orders(folder / source, 2000)
    finally:
        for recorder in recorders.values():
            recorder.kill()
            recorder.communicate(timeout=60)  # until the program has ended too
    return folder


@pytest.mark.parametrize("source", ["probe", "step"])
def test_a_killed_recorder_leaves_the_counts_so_far(killed, source):
    profile, expected = report(killed / source), calls_in_orders(2000)
    assert calls_of(profile, expected) == expected and profile["order"]["partial"]
    assert profile["main"]["total"] >= profile["order"]["total"] > 0  # although it is still open
    assert not rows("info", killed / source)["complete"]
    pages = pages_in((killed / source).read_bytes())
    assert len({generation for _, generation, _, _ in pages}) == 2


def test_a_torn_page_falls_back_on_the_summary_before(killed, tmp_path):
    content = bytearray((killed / "probe").read_bytes())
    pages = sorted(pages_in(bytes(content)), key=lambda page: page[1])
    content[pages[-1][0] + 30] ^= 1
    (tmp_path / "torn").write_bytes(content)
    assert report(tmp_path / "torn")["order"]["calls"] >= 1000
    assert rows("info", tmp_path / "torn")["covered"] < rows("info", killed / "probe")["covered"]


def test_names_outlive_the_images(tmp_path, monkeypatch):
    program, data = tmp_path / "shop", tmp_path / "data"
    program.write_bytes(shop().read_bytes())
    program.chmod(0o755)
    tickwise("run", "--source", "probe", "--summary", "-o", data, "--", program, "once", 7)
    program.unlink()
    monkeypatch.setenv("HOME", str(tmp_path))
    assert calls_of(report(data), calls_in_orders(7)) == calls_in_orders(7)
