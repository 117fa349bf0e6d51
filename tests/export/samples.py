"""The recordings that the tests of the exports and of the page share. Each is made once."""

import functools
import json
import os
import struct
from decimal import Decimal
from pathlib import Path

from encoder import encode
from support import build, record, run, tickwise

YEAR = 365 * 24 * 3600 * 10**9
SIX_SECONDS = 6 * 10**9

# Each name, and the escaped text that it must become.
HOSTILE = {
    b"</script><img src=x onerror=alert(1)>": "</script><img src=x onerror=alert(1)>",
    b"=1+1": "=1+1",
    b'a;b "c"': 'a;b "c"',
    b"two\nlines": "two\\x0alines",
    b"\x1b[31mred": "\\x1b[31mred",
    b"bad\xff\xc3": "bad\\xff\\xc3",
}
# The kernel keeps 15 bytes of a thread's name.
HOSTILE_THREADS = {shown if len(name) <= 15 else shown[:15] for name, shown in HOSTILE.items()}


def scratch(name):
    return Path(os.environ["HOME"]) / name


def exact_rows(*arguments):
    """A reading command's rows, with times as exact Decimals instead of floats."""
    return json.loads(tickwise(*arguments, "--format", "json").stdout, parse_float=Decimal)


def nearest(time):
    return int(time + Decimal("0.5"))


def export(recording, out, *options):
    tickwise("export", "-o", out, *options, recording)
    return out


def shop_program():
    return build("export/shop.c", "-O0", "-static", "-pthread")


@functools.cache
def stepped():
    """Both threads of the shop, counted in instructions."""
    return record(scratch("stepped.data"), shop_program(), options=["--full"])


@functools.cache
def triggered():
    """A snapshot for each of the shop's requests from the 29th to the 32nd. The third is slow."""
    options = ["--trigger", "serve", "--skip", "28", "--max-snapshots", "4"]
    return record(scratch("triggered.data"), shop_program(), options=options)


@functools.cache
def timed():
    """`stepped` on a simulated core with noise, so that times have fractions and bounds."""
    encode(stepped(), scratch("timed.data"), "--noise", "0.3", "--off-cpu", "restock,20us")
    return scratch("timed.data")


@functools.cache
def probed():
    """Both threads of the shop, in real time."""
    return record(scratch("probed.data"), shop_program(), source="probe",
                  options=["--full", "--only", "[cfrsw][eio][bsru]*"])


@functools.cache
def deep():
    """A recursion of two functions, 1,200 calls deep."""
    return record(scratch("deep.data"), shop_program(), "1200", options=["--region", "descend"])


@functools.cache
def crashed():
    options = ["--trigger", "serve"]
    return record(scratch("crashed.data"), shop_program(), "0", options=options, status=128 + 4)


@functools.cache
def optimised():
    """A recursion that has become a chain of tail calls, up to the entry of `exit`."""
    program = build("export/shop.c", "-O2", "-static", "-pthread", "-fno-inline")
    return record(scratch("optimised.data"), program, "9", options=["--trigger-entry", "exit"])


@functools.cache
def hostile():
    """Functions, threads, a source file and a program, named to attack HTML, CSV or a terminal."""
    image = build("export/names.c", "-O0", "-static", "-pthread").read_bytes()
    names = {**dict(enumerate(HOSTILE)), "file": b"</script>\n\x1b\xff"}
    for key, name in names.items():
        placeholder = f"placeholder_{key}_with_room_for_a_long_name_in_it".encode()
        image = image.replace(placeholder, name.ljust(len(placeholder), b"\0"))
    program = scratch('<img src=x>"\n\x1b')
    program.write_bytes(image)
    program.chmod(0o700)
    return record(scratch("hostile.data"), program, *map(os.fsdecode, HOSTILE),
                  options=["--region", "call_all"])


class Trace:
    """Intel PT packets for fixtures/export/scripted.S, from a 2 GHz core with a 1 GHz TSC."""

    def __init__(self, now):
        self.program = build("export/scripted.S", "-nostdlib", "-static")
        symbols = (line.split() for line in run("nm", self.program).stdout.splitlines())
        self.addresses = {name: int(address, 16) for address, _, name in symbols}
        self.now = now
        self.bytes = bytearray()
        self.psb()

    def ip_packet(self, header, name, offset=0):
        self.bytes += struct.pack("<BQ", 0xc0 | header, self.addresses[name] + offset)

    def tsc(self):
        self.bytes += b"\x19" + int(self.now).to_bytes(7, "little")

    def psb(self):
        """PSB, TSC, CBR, MODE.Exec, FUP and PSBEND."""
        self.bytes += b"\x02\x82" * 8
        self.tsc()
        self.bytes += b"\x02\x03\x14\x00\x99\x01"
        self.ip_packet(0x1d, "_start")
        self.bytes += b"\x02\x23"

    def cyc(self, ns):
        """Lets `ns` nanoseconds pass."""
        self.now += ns
        cycles = int(2 * ns)
        self.bytes.append((cycles & 31) << 3 | (cycles > 31) << 2 | 3)
        cycles >>= 5
        while cycles:
            self.bytes.append((cycles & 127) << 1 | (cycles > 127))
            cycles >>= 7

    def branch(self, after, name, offset=0):
        """An indirect branch to a symbol, `after` nanoseconds from now: CYC and TIP."""
        self.cyc(after)
        self.ip_packet(0x0d, name, offset)

    def call(self, name, duration):
        self.branch(10, name)
        self.branch(duration, "_start", 2)

    def call_wrapper(self):
        self.branch(10, "wrapper")
        self.branch(40, "wrapper", 6)
        self.branch(5, "_start", 2)

    def call_sleeper(self, duration):
        """All but 20 ns of it lie between a TIP.PGD and a TIP.PGE."""
        self.branch(10, "sleeper")
        self.cyc(10)
        self.bytes.append(0x01)
        self.now += duration - 20
        self.tsc()
        self.ip_packet(0x11, "sleeper", 2)
        self.branch(10, "_start", 2)

    def overflow(self, duration):
        self.bytes += b"\x02\xf3"
        self.now += duration
        self.psb()

    def save(self, name):
        raw, recording = scratch(f"{name}.pt"), scratch(f"{name}.data")
        raw.write_bytes(self.bytes)
        tickwise("import", "--raw", raw, "--image", self.program, "--tsc-hz", 10**9,
                 "--nonturbo-ratio", 10, "-o", recording)
        return recording


@functools.cache
def scripted():
    """After a year's uptime: calls of 3 ns, 6 s and 3 ns; 1,000 instructions in 1,000 cycles and
    then in 250; a direct call; and an overflow."""
    trace = Trace(YEAR)
    trace.call("brief", 3)
    trace.call_sleeper(SIX_SECONDS)
    trace.call("brief", 3)
    for duration in (490, 115):
        trace.call("busy", duration)
    trace.call_wrapper()
    trace.overflow(300)
    trace.call("brief", 7.5)
    return trace.save("scripted")


def many_calls(calls):
    """At least that many calls, each 10 ns after the one before."""
    trace, batch = Trace(YEAR), 10_000
    # With a short TIP and a TNT bit for the return, a call takes six bytes.
    one = b"\x53\x2d" + struct.pack("<H", trace.addresses["brief"] & 0xffff) + b"\x53\x06"
    for _ in range(calls // batch + 1):
        trace.bytes += one * batch
        trace.now += 10 * batch
        trace.psb()
    return trace.save("many_calls")
