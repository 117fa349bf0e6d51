"""Turns QEMU's log of executed instructions into branches, with no help from tickwise's decoder."""

import re
from typing import NamedTuple

PREFIXES = re.compile(rb"[\x26\x2e\x36\x3e\x40-\x4f\x64-\x67\xf0\xf2\xf3]*")
LOGGED = re.compile(rb"^Trace \d+: \S+ \[\w+/(\w+)/|^ *\d+: v=(\w+) .* pc=(\w+)", re.MULTILINE)


class Step(NamedTuple):
    """An instruction that ran, or an interrupt or exception that came before the one at `ip`."""

    ip: int
    vector: int | None = None


def add_steps(steps, log):
    """QEMU logs an instruction when it tries it: once for each round of a REP, and also if it then
    faults or is interrupted."""
    for tried, vector, interrupted in LOGGED.findall(log):
        ip = int(tried or interrupted, 16)
        if steps and steps[-1] == (ip, None):
            steps.pop()
        steps.append(Step(ip, int(vector, 16) if vector else None))


def indirect_length(code):
    """Of the opcode FF and its operand."""
    mode, base = code[1] >> 6, code[1] & 7
    has_sib = mode != 3 and base == 4
    is_absolute = mode == 0 and (code[2] & 7 if has_sib else base) == 5
    return 2 + has_sib + (1 if mode == 1 else 4 if mode == 2 or is_absolute else 0)


def classify(code):
    """The kind of branch that `code` begins with and its length, or None."""
    prefixes = PREFIXES.match(code).end()
    code = code[prefixes:]
    fixed = {0xe8: ("call", 5), 0xe9: ("jump", 5), 0xeb: ("jump", 2), 0xc3: ("return", 1),
             0xcf: ("far", 1), 0xcb: ("far", 1)}
    if code[0] in fixed:
        kind, length = fixed[code[0]]
    elif code[0] >> 4 == 7 or 0xe0 <= code[0] <= 0xe3:
        kind, length = "conditional", 2
    elif code[0] == 0x0f and code[1] >> 4 == 8:
        kind, length = "conditional", 6
    elif code[:2] in (b"\x0f\x05", b"\x0f\x07"):  # SYSCALL and SYSRET
        kind, length = "far", 2
    elif code[0] == 0xff and code[1] >> 3 & 7 in (2, 4):
        kind = "indirect-call" if code[1] >> 3 & 7 == 2 else "indirect-jump"
        length = indirect_length(code)
    else:
        return None
    return kind, prefixes + length


class Text:
    """The guest's code: pairs of an address and the bytes there."""

    def __init__(self, ranges):
        self.ranges = [(start, bytearray(code)) for start, code in ranges]
        self.kinds = {}

    def locate(self, address):
        return next((code, address - start) for start, code in self.ranges
                    if start <= address < start + len(code))

    def patch(self, address, new):
        code, offset = self.locate(address)
        code[offset:offset + len(new)] = new
        self.kinds.pop(address, None)

    def branch_at(self, address):
        if address not in self.kinds:
            code, offset = self.locate(address)
            self.kinds[address] = classify(bytes(code[offset:offset + 16]))
        return self.kinds[address]


def branches(steps, text, pokes):
    """Yields (step, kind, from, to, length). `pokes` maps a step to the patch made before it."""
    for index, ((ip, vector), (to, _)) in enumerate(zip(steps, steps[1:])):
        if index in pokes:
            text.patch(*pokes[index])
        branch = ("interrupt", 0) if vector is not None else text.branch_at(ip)
        if not branch:
            assert 0 < to - ip <= 15, f"{ip:#x} is no branch, yet leads to {to:#x}"
            continue
        kind, length = branch
        if kind == "conditional":
            kind = "not-taken" if to == ip + length else "taken"
        yield index, kind, ip, to, length
