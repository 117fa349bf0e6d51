"""Unwinds a stopped guest: the kernel by its own ORC tables, and user code by frame pointers.

The tables are described in the kernel's Documentation/x86/orc-unwinder.rst."""

import bisect
import struct

from kernel_flow.gdb_stub import Unmapped

PREV_SP, BP, SP, BP_INDIRECT, SP_INDIRECT = 1, 4, 5, 8, 9
CALL, REGS, REGS_PARTIAL = range(3)
# Offsets in struct pt_regs, in the frame that the CPU pushes, and in a signal's ucontext.
REGS_BP, REGS_IP, IRET_SP = 32, 128, 24
CONTEXT_BP, CONTEXT_SP, CONTEXT_IP = 120, 160, 168
PUSH_BP, SET_BP, RETURN = b"\x55", b"\x48\x89\xe5", b"\xc3"
BLOCK = 1024


def is_kernel(address):
    return address >> 63


def orc_entries(base, offsets, entries):
    """Each is (address, sp_offset, bp_offset, bits). `offsets` was read from `base`."""
    return [(base + 4 * index + offset, *entry) for index, ((offset,), entry) in enumerate(
        zip(struct.iter_unpack("<i", offsets), struct.iter_unpack("<hhH", entries)))]


class Unwinder:
    def __init__(self, stub, entries, user_code, restorer):
        self.stub = stub
        # Of two entries for one address, the end marker of the section before gives way.
        self.entries = sorted(entries, key=lambda entry: (entry[0], entry[3] != 0))
        self.addresses = [entry[0] for entry in self.entries]
        self.user_start, self.user_code = user_code
        self.restorer = restorer
        self.blocks = {}

    def word(self, address):
        block = address - address % BLOCK
        if block not in self.blocks:
            self.blocks[block] = self.stub.read(block, BLOCK)
        return struct.unpack_from("<Q", self.blocks[block], address - block)[0]

    def unwind(self, registers):
        """An address in the instruction that each frame is running, innermost first."""
        self.blocks = {}
        frames = []
        ip, sp, bp = registers["ip"], registers["sp"], registers["bp"]
        while is_kernel(ip):
            frames.append(ip)
            _, sp_offset, bp_offset, bits = self.entries[bisect.bisect(self.addresses, ip) - 1]
            sp_base, bp_base, kind = bits & 15, bits >> 4 & 15, bits >> 8 & 3
            if not sp_base:
                return frames
            if sp_base == SP_INDIRECT:
                sp = self.word(sp) + sp_offset
            elif sp_base == BP_INDIRECT:
                sp = self.word(bp + sp_offset)
            else:
                sp = {SP: sp, BP: bp}[sp_base] + sp_offset
            if bp_base:
                bp = self.word({PREV_SP: sp, BP: bp}[bp_base] + bp_offset)
            if kind == CALL:
                ip = self.word(sp - 8) - 1
                continue
            if kind == REGS:
                bp = self.word(sp + REGS_BP)
                sp += REGS_IP
            ip, sp = self.word(sp), self.word(sp + IRET_SP)
        try:
            return frames + self.unwind_user(ip, sp, bp) if ip else frames
        except Unmapped:  # an execve or an exit has taken the stack away
            return frames

    def unwind_user(self, ip, sp, bp):
        if ip - self.restorer in range(8):
            return [ip] + self.unwind_signal(sp)
        code = self.user_code[ip - self.user_start:][:3]
        if code[:1] in (PUSH_BP, RETURN):
            slot = sp
        elif code == SET_BP:
            slot = sp + 8
        elif bp:
            slot, bp = bp + 8, self.word(bp)
        else:
            return [ip]
        if self.word(slot) == self.restorer:
            return [ip] + self.unwind_signal(slot + 8)
        return [ip] + self.unwind_user(self.word(slot) - 1, slot + 8, bp)

    def unwind_signal(self, context):
        return self.unwind_user(*(self.word(context + field)
                                  for field in (CONTEXT_IP, CONTEXT_SP, CONTEXT_BP)))
