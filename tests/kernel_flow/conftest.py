"""One capture, and one recording of each layout, serve all the tests of this folder."""

import functools

import pytest

from kernel_flow.capture import load_capture
from kernel_flow.recordings import traced_lines, write_kcore_dir, write_recording


@pytest.fixture(scope="session")
def capture():
    return load_capture()


@pytest.fixture(scope="session")
def recording(capture, tmp_path_factory):
    """Takes a layout, the encoder's options and, if not all are wanted, the lines to encode."""
    kcore_dir = write_kcore_dir(capture, tmp_path_factory.mktemp("kernel") / "kcore_dir")

    @functools.cache
    def make(layout, *options, lines=()):
        return write_recording(capture, kcore_dir, tmp_path_factory.mktemp(layout), layout, options,
                               lines or traced_lines(capture, layout))

    return make
