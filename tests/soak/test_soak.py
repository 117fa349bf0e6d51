"""A few seconds of `./dev soak`."""

import os
import sys

from soak.plan import ACTIONS, ENDINGS, SCENES, SOURCES, make_plan
from support import SOURCE, TICKWISE, plain_only, run

SEEDS = [16, 80, 487, 31647]

# Stops the program and lets it go on, as a careless tracer would.
CARELESS_TRACER = """#!/bin/sh
for pid; do :; done
for turn in 1 2 3 4 5 6 7 8; do kill -STOP "$pid"; sleep 0.03; kill -CONT "$pid"; sleep 0.03; done
"""


def soak(*arguments):
    return run(sys.executable, "-m", "soak", *arguments, status=None, timeout=300,
               env={**os.environ, "PYTHONPATH": SOURCE / "tests"})


def test_the_seeds_cover_the_scenes_under_each_source():
    played = [(plan, session) for plan in map(make_plan, SEEDS) for session in plan.sessions]
    assert {(scene, session.options[1]) for plan, session in played for scene in plan.scenes} == \
        {(scene, source) for scene in ["threads", *SCENES] for source in SOURCES}
    assert {action for _, session in played for _, action in session.actions} == set(ACTIONS)
    assert {session.ending for _, session in played} == set(ENDINGS)


def test_programs_behave_as_they_do_untraced():
    done = soak("--tickwise", TICKWISE, "--seed", *SEEDS)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith(f"{len(SEEDS)} cases")


@plain_only
def test_a_short_write_is_caught_and_its_seed_is_printed(tmp_path):
    tracer = tmp_path / "tracer"
    tracer.write_text(CARELESS_TRACER)
    tracer.chmod(0o755)
    assert make_plan(1, ["pipe"]).sessions[0].verb == "attach"
    done = soak("--tickwise", tracer, "--seed", 1, "--scenes", "pipe")
    assert done.returncode == 1 and "says: pipe: write" in done.stdout, done.stdout + done.stderr
    assert "FAILED: ./dev soak --seed 1 --scenes pipe" in done.stdout
