"""A client of QEMU's gdb stub, in the GDB remote serial protocol."""

import struct

REGISTERS = "ax bx cx dx si di bp sp r8 r9 r10 r11 r12 r13 r14 r15 ip".split()
LARGEST_READ = 2048


class Unmapped(Exception):
    pass


class GdbStub:
    def __init__(self, connection):
        self.connection = connection
        self.received = b""
        # The stub sends 64-bit registers only to a client that has asked for their description.
        self.request("qXfer:features:read:target.xml:0,ffb")

    def reply(self):
        while b"#" not in self.received[:-2]:
            more = self.connection.recv(65536)
            assert more, "QEMU has gone"
            self.received += more
        packet, _, rest = self.received.partition(b"#")
        self.received = rest[2:]
        return packet.partition(b"$")[2].decode()

    def request(self, text):
        self.connection.sendall(f"${text}#{sum(text.encode()) % 256:02x}".encode())
        return self.reply()

    def command(self, text):
        answer = self.request(text)
        assert answer == "OK", f"{text}: {answer}"

    def monitor(self, line):
        answer = self.request("qRcmd," + line.encode().hex())
        assert answer == "OK", f"{line}: {bytes.fromhex(answer[1:])}"

    def set_breakpoint(self, address):
        self.command(f"Z1,{address:x},1")

    def clear_breakpoint(self, address):
        self.command(f"z1,{address:x},1")

    def resume(self):
        """Runs to the next breakpoint, and returns the registers there."""
        self.request("c")
        return dict(zip(REGISTERS, struct.unpack_from("<17Q", bytes.fromhex(self.request("g")))))

    def step(self):
        self.request("s")

    def run_to(self, address):
        self.set_breakpoint(address)
        registers = self.resume()
        self.clear_breakpoint(address)
        return registers

    def read(self, address, size):
        content = b""
        for at in range(address, address + size, LARGEST_READ):
            answer = self.request(f"m{at:x},{min(LARGEST_READ, address + size - at):x}")
            if answer.startswith("E"):
                raise Unmapped(hex(at))
            content += bytes.fromhex(answer)
        return content

    def dump(self, address, size, path):
        """Like `read`, but quick for megabytes."""
        self.monitor(f'memsave {address:#x} {size} "{path}"')
        return path.read_bytes()

    def raise_interrupt(self, vector):
        """As a device would, by a message to the local APIC."""
        self.command("Qqemu.PhyMemMode:1")
        self.command(f"Mfee00000,4:{struct.pack('<I', vector).hex()}")
        self.command("Qqemu.PhyMemMode:0")
