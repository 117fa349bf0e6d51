"""Seeded random assembly, with every form of branch and of RIP-relative operand.

A program keeps live values in all registers, the flags and the red zone, so any slip of the
translator changes its output: its state at the end, then the number of signals that it took. It
runs `work` once, for ROUNDS rounds; with an argument, under a storm of timer signals."""

import random
from pathlib import Path

REGISTERS = "rax rcx rdx rbx rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15".split()
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()
CPU_FLAGS = Path("/proc/cpuinfo").read_text().split("flags", 1)[1].split("\n", 1)[0].split()
FUNCTIONS = 6
# What a signal adds to the instructions of `work`: the handler and the return from it.
SIGNAL_INSTRUCTIONS = 19

# {a} and {b} are registers, {m} is 64 aligned bytes of data, and {n} a small number.
OPERANDS = {
    "": """mov {m}, {a} | add {a}, {m} | adc {m}, {a} | sbb {a}, {m} | xchg {a}, {m} | mulq {m}
        imul ${n}, {m}, {a} | imul $0x1234567, {m}, {a} | addb ${n}, {m} | addw $0x1234, {m}
        xorl $0x12345678, {m} | cmpq ${n}, {m} | add {m}, %ah | mov %bh, {m} | movzbl {m}, %edi
        movslq {m}, {a} | rolq %cl, {m} | shld ${n}, {a}, {m} | lock xadd {a}, {m} | setc {m}
        lock cmpxchg {a}, {m} | lock cmpxchg16b {m} | cmovs {m}, {a} | pushq {m}; pop {a}
        push {a}; popq {m} | lea {m}, {a} | lea {m}, %edi | lea {m}, %r15w | prefetcht0 {m}
        nopl {m} | movups {m}, %xmm1; paddq {m}, %xmm1; movups %xmm1, {m} | fildq {m}; fistpq {m}
        pshufd ${n}, {m}, %xmm9; movq %xmm9, {a} | .byte 0x49, 0x03, 0x3d; .long data - . - 4
        .byte 0x4f, 0x03, 0x3d; .long data - . - 4 | lea data(%eip), %eax""",
    "bmi2": """mulx {m}, {a}, {b} | rorx ${n}, {m}, {a} | andn {m}, {a}, {b} | shlx {a}, {m}, {b}
        .byte 0xc4, 0xc2, 0x80, 0xf2, 0x3d; .long data - . - 4""",
    "avx2": """vpaddq {m}, %ymm2, %ymm2; vmovdqu %ymm2, {m}
        vpermq ${n}, {m}, %ymm12; vmovq %xmm12, {a}""",
    "avx512f": """vpaddq {m}, %zmm20, %zmm20; vmovdqu64 %zmm20, {m} | kmovw {m}, %k1
        vpternlogq ${n}, {m}{{1to8}}, %zmm3, %zmm4{{%k1}}; vmovq %xmm4, {a}
        .byte 0x62, 0xd1, 0xfe, 0x48, 0x7f, 0x25; .long data - . - 4""",
}
PLAIN = """add {a}, {b} | adc {a}, {b} | sub {a}, {b} | ror ${n}, {a} | cmp {a}, {b} | not {a}
    pushfq; pop {a}; and $0x8d5, {a}; add {a}, {b}
    mov {a}, -8(%rsp); j{c} 1f; not {a}; 1: mov -8(%rsp), {b}
    mov %rsp, {a}; mov {a}, %rsp; mov ${n}, {a} | mov %rsp, slot(%rip); mov slot(%rip), %rsp
    lea data(%rip), %rsi; lea data+99(%rip), %rdi; mov ${n}, %ecx; rep movsb
    mov $110, %eax; syscall; mov %ecx, %eax; mov %eax, %r11d"""
# {t} is a label that follows, and {p} a pointer to it.
JUMPS = """jmp {t} | {{disp32}} jmp {t} | bnd jmp {t} | jmp *{p}(%rip)
    lea {t}(%rip), {a}; jmp *{a}
    lea {p}(%rip), {a}; notrack jmp *({a}) | pushq {p}(%rip); ret | pushq {p}(%rip); rep ret
    push {a}; pushq {p}(%rip); ret $8 | call 1f; 1: pop {a}; j{c} {t} | j{c} 1f; 1: jmp {t}"""
SHORT_JUMPS = "loop | loope | loopne | addr32 loop | jrcxz | jecxz"
CALLS = """call {t} | bnd call {t} | addr32 call {t} | .byte 0x66, 0x66, 0x48; call {t}
    call *{p}(%rip) | mov {p}(%rip), {a}; call *{a} | lea {p}-300(%rip), {a}; call *300({a})
    lea {p}-16(%rip), {a}; mov $2, {b}; call *({a},{b},8) | lea {p}-8(%rip), {a}; call *%fs:({a})
    pushq {p}(%rip); call *(%rsp); pop {a}
    mov {p}(%rip), {a}; mov {a}, -8(%rsp); call *-8(%rsp)"""

FRAME = """
    .globl _start
_start:
    mov $158, %eax; mov $0x1002, %edi; mov $8, %esi; syscall # the FS base is 8
    lea signal_stack(%rip), %rdi; xor %esi, %esi; mov $131, %eax; syscall
    mov $14, %edi; lea action(%rip), %rsi; xor %edx, %edx; mov $8, %r10d; mov $13, %eax; syscall
    mov (%rsp), %rax; dec %rax; mov %rax, timer + 24(%rip)
    call work
    mov $1, %edi; lea data(%rip), %rsi; mov $signals + 8 - data, %edx; mov $1, %eax; syscall
    xor %edi, %edi; mov $60, %eax; syscall

    .type work, @function
work:
    xor %edi, %edi; lea timer(%rip), %rsi; mov $38, %eax; syscall
    {seeds}
1:  call f0
    decq rounds(%rip); jnz 1b
    {saves}
    xor %edi, %edi; lea alarm(%rip), %rsi; xor %edx, %edx; mov $8, %r10d; mov $14, %eax; syscall
    ret
    .size work, . - work

# Dies unless it has interrupted the program's own code, and asks for another signal.
handler:
    lea _start(%rip), %rax; cmp %rax, 168(%rdx); jb 1f
    lea handler(%rip), %rax; cmp %rax, 168(%rdx); jae 1f
    incq signals(%rip)
    imul $97, signals(%rip), %rax; and $511, %eax; inc %eax; mov %rax, timer + 24(%rip)
    xor %edi, %edi; lea timer(%rip), %rsi; xor %edx, %edx; mov $38, %eax; syscall
    ret
1:  ud2
restorer:
    mov $15, %eax; syscall

    .data
    .balign 64
data: .fill 256, 1, 0x5a
saved: .fill 15, 8
signals: .quad 0
slot: .quad 0
rounds: .quad ROUNDS
action: .quad handler, 0x0c000004, restorer, 0 # SA_ONSTACK, SA_RESTORER, SA_SIGINFO
signal_stack: .quad stack, 0, 65536
timer: .quad 0, 0, 0, 0
alarm: .quad 1 << 13
    .bss
stack: .skip 65536
    .section .note.GNU-stack
"""


def forms(text):
    return [form.strip() for line in text.splitlines() for form in line.split("|")]


class Generator:
    def __init__(self, seed, with_slow_forms):
        self.chance = random.Random(seed)
        self.pointers = []
        self.decks = {}
        self.straight = [form for feature, text in OPERANDS.items()
                         if not feature or feature in CPU_FLAGS for form in forms(text)]
        self.straight += forms(PLAIN)
        if not with_slow_forms:
            self.straight = [form for form in self.straight
                             if "syscall" not in form and "%eip" not in form]

    def deal(self, choices):
        """Gives each of the choices once before it repeats any."""
        deck = self.decks.setdefault(choices[0], [])
        if not deck:
            deck += self.chance.sample(choices, len(choices))
        return deck.pop()

    def label(self):
        self.pointers.append(f".L{len(self.pointers)}")
        return self.pointers[-1]

    def fill(self, form, target=None):
        a, b = self.chance.sample(REGISTERS, 2)
        return form.format(a=f"%{a}", b=f"%{b}", n=self.chance.randrange(1, 60), t=target,
                           m=f"data+{64 * self.chance.randrange(4)}(%rip)", p=f"{target}_pointer",
                           c=self.deal(CONDITIONS))

    def piece(self, function, depth):
        kind = self.chance.random()
        if kind < 0.55 or depth == 2:
            return self.fill(self.deal(self.straight))
        if kind < 0.61 and function + 1 < FUNCTIONS:
            callee = self.chance.randrange(function + 1, FUNCTIONS)
            return self.fill(self.deal(forms(CALLS)), f"f{max(callee, FUNCTIONS - 2)}")
        label = self.label()
        if kind < 0.70:
            return f"{self.fill(self.deal(forms(JUMPS)), label)}; not %rbx\n{label}:"
        if kind < 0.76:
            return f"and $1, %ecx; {self.deal(forms(SHORT_JUMPS))} {label}; not %rdx\n{label}:"
        inner = self.pieces(function, depth + 1, self.chance.randrange(3))
        if kind < 0.79:
            return f"pushq $3\n{label}: {inner}\ndecq (%rsp); jnz {label}; lea 8(%rsp), %rsp"
        prefix = self.chance.choice(["", "", "{disp32} ", "bnd ", "ds "])
        return f"{prefix}j{self.deal(CONDITIONS)} {label}\n{inner}\n{label}:"

    def pieces(self, function, depth, count):
        return "\n".join(self.piece(function, depth) for _ in range(count))


def random_program(seed, with_slow_forms=True):
    generator = Generator(seed, with_slow_forms)
    seeds = "; ".join(f"movabs ${generator.chance.getrandbits(63)}, %{name}" for name in REGISTERS)
    saves = "; ".join(f"mov %{name}, saved+{8 * i}(%rip)" for i, name in enumerate(REGISTERS))
    functions = ""
    for i in range(FUNCTIONS):
        onward = f"call f{i + 1}" if i + 1 < FUNCTIONS else ""
        functions += f"f{i}: {generator.pieces(i, 0, 60)}\n{onward}\nret\n"
    pointers = "".join(f"{name}_pointer: .quad {name}\n"
                       for name in generator.pointers + [f"f{i}" for i in range(FUNCTIONS)])
    return FRAME.format(seeds=seeds, saves=saves).replace(
        "# Dies", functions + "# Dies").replace("slot:", pointers + "slot:")
