"""Generates the cases of differential.c, as assembly code.

Most come from a sweep of the opcode maps with seeded operands. It knows nothing of what an opcode
does, so it shares no mistake with mvx's decoder. The processor decides which of them exist.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple

ALIGNED, SMALL_REGISTERS, STRING, SMALL_INDICES = 1, 2, 4, 8
RBX, RSP, RDI = 3, 4, 7
REGISTERS = "rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15".split()


class Case(NamedTuple):
    text: str
    traits: int = 0
    base: int = RDI
    index: int = -1
    scale: int = 1
    displacement: int = 0


def spans(text: str) -> list[int]:
    """The numbers in hexadecimal ranges such as "10-17 28"."""
    bounds = [[int(end, 16) for end in span.split("-")] for span in text.split()]
    return [number for span in bounds for number in range(span[0], span[-1] + 1)]


# By map: the opcodes with a ModRM byte. They leave out what uses the stack, segment registers, the
# whole extended state or vector indices, and extensions that are newer than the decoder.
LEGACY = [
    [n for n in range(0x40) if n % 8 < 4]
    + spans("63 69 6b 80-8b c0 c1 c6 c7 d0-d3 d8-df f6 f7 fe"),
    spans("10-17 28-2f 40-76 7c-7f 90-9f a3-a5 ab-ad af-b1 b3 b6-b8 ba-c6 d0-fe"),
    spans("00-41 c8-cf db-df f0 f1 f6"),
    spans("08-44 60-63 cc-df"),
]
VEX = [
    [],
    spans("10-17 28-2f 50-76 7c-7f c2-c6 d0-fe"),
    spans("00-47 58-5a 78 79 8c 8e 96-af b6-bf cf db-df f2-f7"),
    spans("00-4c 60-63 ce cf df f0"),
]
# These take a part of their opcode from the ModRM byte.
GROUPS = [spans("80-83 c0 c1 c6 c7 d0-d3 d8-df f6 f7 fe"), spans("ba"), [], []]
IMMEDIATE_BYTE = [spans("6b 80 83 c0 c1 c6"), spans("70 a4 ac ba c2 c4 c6"), [], spans("00-ff")]
LOCKABLE = [
    [n for n in range(0x38) if n % 8 < 2] + spans("80-83 f6 f7 fe"),
    spans("ab b0 b1 b3 ba bb c0 c1"),
    [],
    [],
]
BIT_TESTS = spans("a3 ab b3 bb")
# The processor ignores an f2 prefix on the first, and VEX.W on the others. No assembler emits those
# forms, and mvx refuses them as unknown.
BIT_SCANS = spans("bc bd")
NEVER_WIDE = [[], spans("c4"), spans("06 2b"), spans("14 15 20 60-63")]


def encode(
    dice: random.Random,
    start: list[int],
    opcode: int,
    reg: int,
    vex: int | None,
    traits: int,
    table: int,
    wide: int,
) -> Case:
    """`start` are the legacy prefixes. `vex` has the L and pp bits of a VEX prefix."""
    base, index = dice.sample([n for n in range(16) if n != RSP], 2)
    if dice.random() < 0.5:
        index = -1
    shift, mode = dice.randrange(4), dice.randrange(1 if base % 8 == 5 else 0, 3)
    size = [0, 1, 4][mode]
    displacement = dice.randrange(-(1 << 8 * size - 1), 1 << 8 * size - 1) if size else 0
    extension = reg >> 3 << 2 | max(index, 0) >> 3 << 1 | base >> 3
    code = list(start)
    if vex is None:
        code += [0x40 | wide << 3 | extension] if wide or extension else []
        code += [[], [0x0F], [0x0F, 0x38], [0x0F, 0x3A]][table]
    else:
        code += [
            0xC4,
            (extension ^ 7) << 5 | table,
            wide << 7 | dice.choice([15, 15, 13, 6]) << 3 | vex,
        ]
    code.append(opcode)
    if index >= 0 or base % 8 == RSP:
        code += [
            mode << 6 | reg % 8 << 3 | 4,
            shift << 6 | (index % 8 if index >= 0 else 4) << 3 | base % 8,
        ]
    else:
        code.append(mode << 6 | reg % 8 << 3 | base % 8)
    code += displacement.to_bytes(size, "little", signed=True)
    # No-ops follow, and serve as any longer immediate.
    code += [dice.randrange(256)] if opcode in IMMEDIATE_BYTE[table] else []
    return Case(
        ".byte " + ",".join(f"{byte:#04x}" for byte in code),
        traits,
        base,
        index,
        1 << shift,
        displacement,
    )


def sweep(dice: random.Random) -> Iterator[Case]:
    for table, opcodes in enumerate(LEGACY):
        for opcode in opcodes:
            bit_test = table == 1 and opcode in BIT_TESTS
            exchanges = table == 0 and opcode in (0x86, 0x87)
            prefixes = [[], [0x66]] + ([[0xF2], [0xF3]] if table else [])
            if table == 1 and opcode in BIT_SCANS:
                prefixes.remove([0xF2])
            prefixes += [[0xF0], [0xF0, 0x66]] if opcode in LOCKABLE[table] else []
            for start in prefixes:
                for wide in (0, 1):
                    regs = (
                        range(8)
                        if opcode in GROUPS[table]
                        else [dice.choice([0, 1, 2, 3, 5, 6, 7, 9, 12, 15])]
                    )
                    for reg in regs:
                        traits = ALIGNED * (0xF0 in start or exchanges) | SMALL_REGISTERS * bit_test
                        case = encode(dice, start, opcode, reg, None, traits, table, wide)
                        # A bit's number must be small, and so no address.
                        if not (bit_test and reg == case.base):
                            yield case
    for table, opcodes in enumerate(VEX):
        for opcode in opcodes:
            for vex in range(8):
                for wide in (0,) if opcode in NEVER_WIDE[table] else (0, 1):
                    yield encode(
                        dice, [], opcode, dice.choice([1, 2, 3, 7, 11]), vex, 0, table, wide
                    )


def written() -> Iterator[Case]:
    """What the sweep leaves out."""
    for size in "bwlq":
        for name in ("movs", "stos", "lods", "rep movs", "rep stos", "rep lods"):
            yield Case(name + size, STRING)
        for name in ("scas", "cmps", "repe scas", "repne scas", "repe cmps", "repne cmps"):
            yield Case(name + size, STRING)
        for name in ("inc", "dec", "lock inc", "lock dec"):
            yield Case(f"{name}{size} (%rdi)", ALIGNED)
    plain = """
        push (%rdi); pop %rax | push %rax; pop (%rdi) | add %ah,(%rdi) | xadd %bh,(%rdi)
        mov %ch,(%rdi) | mov (%edi),%eax | stmxcsr (%rdi) | clflush (%rdi)
        maskmovq %mm1,%mm2 | maskmovdqu %xmm1,%xmm2
        vmaskmovdqu %xmm3,%xmm4 | vmovups (%rdi),%ymm9 | vmovd %xmm1,(%rdi)
        movq $0x10010000,(%rdi); jmp *(%rdi) | movq $0x10010000,(%rdi); call *(%rdi); inc %rbx
        vmovdqu64 (%rdi),%zmm17 | vmovdqu8 (%rdi),%zmm2{%k1}{z} | vmovdqu8 %zmm18,(%rdi){%k2}
        vpcmpeqb (%rdi),%ymm16,%k0 | vaddps (%rdi){1to16},%zmm1,%zmm2{%k3} | kmovq %k1,(%rdi)
        vpcompressd %zmm3,(%rdi){%k1} | vpexpandq (%rdi),%zmm4{%k2} | vpmovdb %zmm5,(%rdi)
        vextracti32x8 $1,%zmm6,(%rdi) | vpternlogd $0x96,(%rdi),%zmm1,%zmm30
    """
    for line in plain.strip().splitlines():
        yield from (Case(text.strip()) for text in line.split(" | "))
    yield Case("vmovdqu32 %zmm1,-128(%rdi)", displacement=-128)
    yield Case("xlat", base=RBX)
    for text in (
        "lock cmpxchg8b (%rdi)",
        "lock cmpxchg16b (%rdi)",
        "cmpxchg16b (%rdi)",
        "fxsave (%rdi)",
    ):
        yield Case(text, ALIGNED)
    for text in ("movabs 0x10001400,%eax", "movabs %al,0x10001400; movabs 0x10001400,%rax"):
        yield Case("movabs %rax,0x10001400; " + text)
    gathers = """
        vpgatherdd %ymm2,4(%rdi,%ymm1,4),%ymm3 | vpgatherqd %xmm2,(%rdi,%ymm1,8),%xmm11
        vgatherdpd %ymm9,(%rdi,%xmm1,8),%ymm3 | vpgatherqq %xmm2,-8(%rdi,%xmm1,1),%xmm3
        vpgatherdd 8(%rdi,%zmm1,4),%zmm19{%k1} | vpscatterqq %zmm3,-8(%rdi,%zmm1,8){%k2}
    """
    for line in gathers.strip().splitlines():
        yield from (Case(text.strip(), SMALL_INDICES) for text in line.split(" | "))


def runner() -> list[str]:
    """RunCase, which loads a State, calls the code and saves the State again."""
    kept = ["rbx", "rbp", "r12", "r13", "r14", "r15"]
    others = [(8 * n, name) for n, name in enumerate(REGISTERS) if name not in ("rsp", "rdi")]
    components = ["mov $0xe7,%eax", "xor %edx,%edx"]
    return [
        ".globl RunCase",
        "RunCase:",
        *(f"push %{name}" for name in [*kept, "rdi", "rsi"]),
        *components,
        "xrstor 192(%rdi); pushq 128(%rdi); popfq",
        *(f"mov {offset}(%rdi),%{name}" for offset, name in others),
        "mov 56(%rdi),%rdi; call *(%rsp); mov %rdi,(%rsp); mov 8(%rsp),%rdi",
        *(f"mov %{name},{offset}(%rdi)" for offset, name in others),
        "popq 56(%rdi); pushfq; popq 128(%rdi); cld",
        *components,
        "xsave 192(%rdi); fninit; pop %rdi",
        *(f"pop %{name}" for name in reversed(kept)),
        "ret",
    ]


def generate(seed: int) -> tuple[int, str]:
    """The number of written cases, which come first, and the code."""
    first = list(written())
    cases = first + list(sweep(random.Random(seed)))
    lines = [".text", *runner()]
    for number, case in enumerate(cases):
        name = f"case{number}"
        lines += [
            f".type {name},@function",
            f"{name}: {case.text}",
            ".fill 5,1,0x90; ret",
            f".size {name},.-{name}",
        ]
    lines += [
        ".section .rodata",
        *(f'text{n}: .asciz "{case.text}"' for n, case in enumerate(cases)),
    ]
    lines += [".data", ".globl case_count, cases", f"case_count: .quad {len(cases)}", "cases:"]
    for number, case in enumerate(cases):
        lines.append(
            f".quad case{number}, text{number}; .long {case.displacement}; "
            f".byte {case.base}, {case.index}, {case.scale}, {case.traits}"
        )
    return len(first), "\n".join([*lines, '.section .note.GNU-stack,"",@progbits', ""])
