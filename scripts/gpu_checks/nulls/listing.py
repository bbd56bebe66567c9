"""A kernel as nvdisasm lists it, and where a changed value can flow in it."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

WORD_BYTES = 16
CONTROL = {"BRA", "EXIT", "BSSY", "BSYNC", "BREAK", "BAR", "WARPSYNC", "YIELD", "NOP"}
UNFOLLOWED = {"BRX", "JMP", "JMX", "CALL", "RET", "LD", "ST"}
STORES = {"STL": "local", "STS": "shared", "STG": "global"}
LOADS = {"LDL": "local", "LDS": "shared", "LDG": "global"}

LINE = re.compile(
    r"^(?P<label>\.L_\w+):"
    r"|/\*(?P<offset>[0-9a-f]{4})\*/\s+(?:@(?P<guard>\S+)\s+)?(?P<name>[\w.]+)(?P<operands>[^;]*);"
    r"\s+/\* 0x(?P<low>\w{16}) \*/\s+/\* 0x(?P<high>\w{16}) \*/",
    re.MULTILINE,
)
REGISTER = re.compile(r"\b(U?[RP])(\d+)(\.64)?")
PREDICATE = re.compile(r"U?P[\dT]")


def registers(text: str, width: int = 1) -> set[str]:
    """The registers that `text` names, when each general one starts a run of `width`."""
    found = set()
    for file, number, pair in REGISTER.findall(text):
        count = 1 if file.endswith("P") else 2 if pair else width
        found |= {f"{file}{int(number) + step}" for step in range(count)}
    return found


@dataclass(frozen=True)
class Instruction:
    offset: int
    word: int
    guard: str
    name: str
    operands: list[str]

    @property
    def opcode(self) -> str:
        return self.name.split(".")[0]

    @property
    def stall(self) -> int:
        return self.word >> 105 & 0xF

    @property
    def immediate(self) -> int:
        return self.word >> 32 & 0xFFFFFFFF

    @property
    def width(self) -> int:
        """How many registers its widest operand takes."""
        parts = set(self.name.split("."))
        if "128" in parts:
            return 4
        return 2 if parts & {"64", "WIDE", "CS2R"} and "32" not in parts else 1

    @property
    def destinations(self) -> int:
        """How many of the leading operands are written."""
        if self.opcode in CONTROL or self.opcode in STORES:
            return 0
        if self.opcode.endswith(("SETP", "PLOP3")):
            return 2
        count = 1
        while count < len(self.operands) - 1 and (
            PREDICATE.fullmatch(self.operands[count])
            or (count == 1 and PREDICATE.fullmatch(self.operands[0]))
        ):
            count += 1
        return count

    def writes(self) -> set[str]:
        if self.opcode in STORES:
            return {STORES[self.opcode]}
        return registers(" ".join(self.operands[: self.destinations]), self.width)

    def reads(self) -> set[str]:
        sources = self.operands[self.destinations :]
        found = registers(" ".join([self.guard, *sources]))
        if self.width > 1 and sources:
            found |= registers(sources[-1], self.width)
        return found | ({LOADS[self.opcode]} if self.opcode in LOADS else set())

    def steered_by(self) -> set[str]:
        """The registers that decide where it goes or which memory it touches."""
        if self.opcode in CONTROL:
            return self.reads()
        addresses = [operand for operand in self.operands if "[" in operand]
        return registers(" ".join([self.guard, *addresses])) if addresses else set()


class Listing:
    """The one kernel of a cubin."""

    def __init__(self, cubin: Path) -> None:
        command = ["nvdisasm", "--print-code", "--print-instruction-encoding", cubin]
        text = subprocess.check_output(list(map(str, command)), text=True)
        self.instructions: list[Instruction] = []
        self.labels: dict[str, int] = {}
        for line in LINE.finditer(text):
            if line["label"]:
                self.labels[line["label"]] = WORD_BYTES * len(self.instructions)
                continue
            instruction = Instruction(
                offset=int(line["offset"], 16),
                word=int(line["high"] + line["low"], 16),
                guard=line["guard"] or "",
                name=line["name"],
                operands=[part.strip() for part in line["operands"].split(",")],
            )
            if instruction.offset != WORD_BYTES * len(self.instructions):
                raise ValueError(f"{cubin}: cannot read the line before {line[0]}")
            if instruction.opcode in UNFOLLOWED:
                raise ValueError(f"{cubin}: cannot follow {instruction.name}")
            self.instructions.append(instruction)

    def code(self) -> bytes:
        return b"".join(
            it.word.to_bytes(WORD_BYTES, "little") for it in self.instructions
        )

    def with_opcode(self, *opcodes: str) -> list[Instruction]:
        return [it for it in self.instructions if it.opcode in opcodes]

    def target(self, instruction: Instruction) -> int:
        return self.labels[instruction.operands[-1].strip("`()")]

    def successors(self, instruction: Instruction) -> list[Instruction]:
        offsets = [self.target(instruction)] if instruction.opcode == "BRA" else []
        always = not instruction.guard and len(instruction.operands) == 1
        if not (always and instruction.name in ("BRA", "EXIT")):
            offsets.append(instruction.offset + WORD_BYTES)
        return [self.instructions[offset // WORD_BYTES] for offset in offsets]

    def loop_around(self, inner: Instruction) -> list[Instruction]:
        """The body of the innermost loop, without its branch. It is empty if there is none."""
        for branch in self.with_opcode("BRA"):
            start = self.target(branch)
            if start <= inner.offset < branch.offset:
                return self.instructions[
                    start // WORD_BYTES : branch.offset // WORD_BYTES
                ]
        return []

    def steered(self, changed: Instruction) -> Instruction | None:
        """A branch or an access that a wrong result of `changed` could steer, if there is one."""
        wrong: dict[int, set[str]] = {}
        pending = [changed]
        while pending:
            instruction = pending.pop()
            before = wrong.get(instruction.offset, set())
            if before & instruction.steered_by():
                return instruction
            if instruction is changed or before & instruction.reads():
                after = before | instruction.writes()
            elif instruction.guard or instruction.opcode in STORES:
                after = before
            else:
                after = before - instruction.writes()
            for successor in self.successors(instruction):
                known = wrong.setdefault(successor.offset, set())
                if not after <= known:
                    known |= after
                    pending.append(successor)
        return None
