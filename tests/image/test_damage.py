"""Files that are not what they should be give an error or fewer answers, and nothing worse."""

import os
import random

import pytest
from image.images import c_program, inspect, sections
from support import build


def test_threads_that_race_to_read_an_image_agree():
    inspect(c_program("-static"), "all")


def test_what_is_no_x86_elf_file_is_refused_by_name(tmp_path):
    arm = bytearray(c_program().read_bytes())
    arm[18] = 183
    for name, data in [("empty", b""), ("text", b"#!/bin/sh\n"), ("arm", arm)]:
        (tmp_path / name).write_bytes(data)
    os.mkfifo(tmp_path / "fifo")
    for name in ["empty", "text", "arm", "fifo", "absent", "."]:
        assert str(tmp_path / name) in inspect(tmp_path / name, "all", status=1).stderr


@pytest.mark.parametrize("seed", range(3))
def test_seeded_damage_does_no_harm(seed, tmp_path):
    program = [c_program(), c_program("-m32"), build("image/shapes.cpp", "-O2")][seed]
    whole = program.read_bytes()
    parts = [(offset, size) for _, offset, size, _ in sections(program).values() if size]
    parts += [(0, 800), (len(whole) - 2400, 2400)] * 8  # the headers
    chance = random.Random(seed)
    opened = 0
    rounds = int(os.environ.get("TICKWISE_DAMAGE_ROUNDS", 80))
    for round_ in range(rounds):
        data = bytearray(whole)
        for offset, size in chance.sample(parts, 3):
            for _ in range(chance.choice([1, 2, 8])):
                at = offset + chance.randrange(size)
                fill = chance.choice([b"\0", b"\xff", b"\xff" * 8, chance.randbytes(1)])
                data[at:at + len(fill)] = fill
        if round_ % 8 == 0:
            del data[chance.randrange(len(data)):]
        (tmp_path / "damaged").write_bytes(data)
        done = inspect(tmp_path / "damaged", "all", status=None, timeout=30)
        assert done.returncode in (0, 1) and "disagree" not in done.stderr, (round_, done.stderr)
        opened += done.returncode == 0
    assert opened > rounds // 2
