"""The settings of --timing, as readers name them and as other sources refuse them."""

import re

import pytest

from encoder import encode
from support import build, record, tickwise

SETTINGS = {"precise": ["--noretcomp"], "balanced": [], "light": ["--no-cyc"]}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timing")
    steps = record(folder / "step", build("report/tree.c", "-O0"), options=["--region", "serve"])
    return {name: encode(steps, folder / name, *options) for name, options in SETTINGS.items()}


@pytest.mark.parametrize("name", SETTINGS)
def test_info_names_the_setting(recordings, name):
    assert re.search(rf"^Timing +{name}$", tickwise("info", recordings[name]).stdout, re.M)


def test_diff_warns_of_different_settings(recordings):
    notes = tickwise("diff", recordings["precise"], recordings["balanced"]).stderr
    assert "--timing precise and --timing balanced" in notes
    assert "fairly" not in tickwise("diff", recordings["balanced"], recordings["balanced"]).stderr


@pytest.mark.parametrize("source", ["probe", "step"])
def test_only_pt_is_balanced(tmp_path, source):
    done = tickwise("run", "--source", source, "--timing", "balanced", "true", status=2,
                    cwd=tmp_path)
    assert "cannot honour --timing balanced" in done.stderr
