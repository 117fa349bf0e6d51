"""Dependencies point one way, and only cli/ speaks to the process."""

import re

import pytest
from support import BUILD, SOURCE, run

MAY_INCLUDE = {
    "base": set(),
    "image": {"base"},
    "recording": {"base", "image"},
    "collector": {"base", "image", "recording"},
    "decoder": {"base", "image", "recording"},
    "analysis": {"base", "image", "recording", "decoder"},
    "output": {"base", "image", "recording", "decoder", "analysis"},
    "cli": {"base", "image", "recording", "collector", "decoder", "analysis", "output"},
    "include": set(),
}


@pytest.mark.parametrize("layer", MAY_INCLUDE)
def test_a_layer_includes_only_those_below_it(layer):
    files = list((SOURCE / layer).rglob("*.[ch]"))
    assert files
    wrong = [f"{path.relative_to(SOURCE)}: {name}" for path in files
             for name in re.findall(r'^\s*#\s*include "(.*)"', path.read_text(), re.M)
             if name.split("/")[0] not in MAY_INCLUDE[layer] | {layer} or ".." in name]
    assert wrong == []


def test_library_code_never_exits_or_picks_its_own_stream():
    needed = run("nm", "--undefined-only", "--print-file-name", BUILD / "libtickwise.a").stdout
    assert " U tw_error_set" in needed
    assert re.findall(r".* U (?:exit|abort|stdout|stderr|printf|puts|perror|errx?)$", needed,
                      re.M) == []
