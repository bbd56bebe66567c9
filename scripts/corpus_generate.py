"""Seeded random CUDA programs for the warp model's corpus.

They are well defined by construction: integers are unsigned, shifts and indices are reduced,
divisors are not zero, loops are counted, each thread writes only its own words, and collectives
stand only where every lane arrives.
"""

import random

KERNELS = 24
WORDS = ["a", "b", "c", "d"]

# Each {} takes an expression of type u32, and each form has that type.
FORMS = [
    "({} + {})",
    "({} - {})",
    "({} * {})",
    "({} * {} + {})",
    "({} ^ {})",
    "(({} & {}) | ~{})",
    "({} << {} % 32)",
    "({} >> {} % 32)",
    "(u32)((i32){} >> {} % 32)",
    "({} / ({} | 1u))",
    "({} % ({} % 255u + 1u))",
    "(u32)((i32){} / 7)",
    "min({}, {})",
    "(u32)max((i32){}, (i32){})",
    "(u32)__popc({})",
    "(u32)__clz({})",
    "__brev({})",
    "__umulhi({}, {})",
    "__byte_perm({}, {}, 0x2715)",
    "__funnelshift_l({}, {}, {})",
    "(u32)(i8){}",
    "(u32)(i16){}",
    "(u32)(u16){}",
    "(u32)(w >> {} % 64)",
    "in[{} % IN_WORDS]",
    "(u32)((const i8*)in)[{} % 4096]",
    "stack[{} % 8]",
    "(u32)__float2int_rn(f * (float)(u8){})",
]

CONDITIONS = [
    "{} < {}",
    "(i32){} >= (i32){}",
    "({} + g) % 3 == 0",
    "({} ^ g) & 4",
    "(u8){} > (u8){}",
    "w > wide({}, {})",
    "f < unit({})",
]

# Each keeps `f` finite: it at most halves it and adds 1, or bounds it.
UPDATES = [
    "w = w * 0x100000001b3ull + {};",
    "w ^= (u64){} << {} % 64;",
    "w -= (u64)((i64)(i32){} * (i32){});",
    "f = fmaf(f, -0.5f, unit({}));",
    "f = fminf(fabsf(f - unit({})), 0.75f);",
    "stack[{} % 8] += {};",
    "out[320 + g] += {};",
    "atomicXor(&out[504 + g % 8], {});",
]

COLLECTIVES = [
    "__shfl_xor_sync(ALL, {}, 5)",
    "__shfl_sync(ALL, {}, {} % 32)",
    "__shfl_down_sync(ALL, {}, 2)",
    "__ballot_sync(ALL, {} & 2)",
    "__reduce_add_sync(ALL, {})",
    "__match_any_sync(ALL, {} % 4)",
    "(u32)__syncthreads_count({} & 1)",
]


def indent(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]


class Program:
    """Draws the parts of one kernel."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.random = random.Random(seed)

    def fill(self, form: str, depth: int) -> str:
        return form.format(*(self.expression(depth) for _ in range(form.count("{}"))))

    def expression(self, depth: int) -> str:
        if depth > 0 and self.random.random() < 0.7:
            return self.fill(self.random.choice(FORMS), depth - 1)
        if self.random.random() < 0.1:
            return f"{self.random.getrandbits(self.random.choice([4, 12, 32])):#x}u"
        return self.random.choice([*WORDS, *WORDS, "g", "n", "key"])

    def condition(self) -> str:
        first, second = (self.fill(self.random.choice(CONDITIONS), 0) for _ in range(2))
        return self.random.choice(
            [first, first, f"{first} && {second}", f"{first} || {second}"]
        )

    def assignment(self, value: str) -> str:
        """Mixes `value` into a variable reversibly, so that earlier errors stay visible."""
        return f"{self.random.choice(WORDS)} {self.random.choice(['+=', '-=', '^='])} {value};"

    def simple(self) -> str:
        if self.random.random() < 0.3:
            return self.fill(self.random.choice(UPDATES), 1)
        return self.assignment(self.fill(self.random.choice(FORMS), 1))

    def block(self, depth: int, in_loop: bool) -> list[str]:
        lines = [self.simple()]
        if depth > 0:
            lines += self.compound(depth - 1, in_loop)
        if in_loop and self.random.random() < 0.4:
            lines.append(
                f"if ({self.condition()}) {self.random.choice(['break', 'continue'])};"
            )
            lines.append(self.simple())
        return indent(lines)

    def compound(self, depth: int, in_loop: bool) -> list[str]:
        kind = self.random.choices(["if", "else", "for", "switch"], [2, 3, 4, 1])[0]
        if kind == "for":
            i, count = f"i{depth}", f"count{depth}"
            trips = f"({self.expression(0)} + g) % 6"
            head = f"for (u32 {i} = 0, {count} = {trips}; {i} < {count}; {i}++) {{"
            return ["#pragma unroll 1", head, *self.block(depth, True), "}"]
        if kind == "switch":
            cases = self.random.randint(3, 9)
            lines = [f"switch (({self.expression(0)} ^ g) % {cases + 1}) {{"]
            for case in range(cases):
                end = self.random.choice([" break;", " break;", " break;", ""])
                lines.append(f"case {case}: {self.simple()}{end}")
            return [*lines, "}"]
        lines = [f"if ({self.condition()}) {{", *self.block(depth, in_loop)]
        if kind == "else":
            lines += ["} else {", *self.block(max(depth - 1, 0), in_loop)]
        return [*lines, "}"]

    def kernel(self) -> list[str]:
        grid, block = self.random.choice([(1, 64), (2, 32)])
        body = [
            "u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];",
            "u32 stack[8] = {a, b, c, d};",
            "u64 w = wide(in[256 + g], in[320 + g]);",
            "float f = unit(in[384 + g]);",
        ]
        for _ in range(2):
            body += self.compound(self.random.randint(1, 2), False)
            body.append(self.assignment(self.fill(self.random.choice(COLLECTIVES), 0)))
        body += [
            "out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;",
            f"if ({self.condition()}) return;",
            *self.compound(0, False),
            "out[256 + g] = fold(w) + stack[g % 8];",
            "out[384 + g] = bits(f) + (a ^ b) + (c ^ d);",
        ]
        return [
            f"KERNEL(generated_{self.seed:02}, {grid}, {block}) {{",
            *indent(body),
            "}",
        ]


def source() -> str:
    """The text of generated.cu."""
    lines = [
        "// Written by scripts/corpus_generate.py. Do not edit.",
        '#include "corpus.cuh"',
    ]
    for seed in range(KERNELS):
        lines += ["", *Program(seed).kernel()]
    return "\n".join(lines) + "\n"
