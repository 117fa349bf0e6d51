"""One capture, and one recording of each layout, serve all the tests of this folder."""

import functools

import pytest

from kernel_flow.capture import load_capture
from kernel_flow.recordings import write_kcore_dir, write_recording


@pytest.fixture(scope="session")
def capture():
    return load_capture()


@pytest.fixture(scope="session")
def recording(capture, tmp_path_factory):
    """Takes a layout, the encoder's options, and the step at which the trace starts."""
    folder = tmp_path_factory.mktemp("kernel")
    kcore_dir = write_kcore_dir(capture, folder / "kcore_dir")

    @functools.cache
    def make(layout, *options, start=0):
        name = "-".join([layout, *options, str(start)])
        return write_recording(capture, kcore_dir, folder / name, layout, options, start)

    return make
