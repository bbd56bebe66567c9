"""Holds flipper's verdicts against the truth, and prints the table."""

from collections import Counter
from dataclasses import dataclass

from .. import Cell, Json
from .folder import Kernel, Mutant
from .kinds import GROUP_OF, GROUPS
from .truth import Shift, Truth

VERDICTS = ["effect", "inconclusive", "no-effect"]
ANY_SIZE = {"cycles": 0.0, "ns": 0.0}
COLUMNS = [
    "Pairs",
    "Truly changed",
    *VERDICTS,
    "Other",
    "False nulls",
    "Unconfirmed effects",
]


def describe(shift: Shift) -> str:
    return (
        f"{shift.of} moved by {shift.estimate:+.1f} from {shift.original:.0f} {shift.unit}"
        f" (at least {shift.at_least:.1f})"
    )


def largest(shifts: list[Shift]) -> list[str]:
    """Describes the largest shift in each unit."""
    by_unit = {it.unit: it for it in sorted(shifts, key=lambda it: it.at_least)}
    return [describe(shift) for shift in by_unit.values()]


@dataclass(frozen=True)
class Pair:
    kernel: Kernel
    mutant: Mutant
    truth: Truth
    # The mutant's entry in flipper's results.
    result: Json

    def shifts_beyond(self, margins: dict[str, float]) -> list[Shift]:
        return [it for it in self.truth.shifts if it.at_least > margins[it.unit]]

    def changed(self) -> bool:
        """Whether any buffer can differ, or a time moved by more than the file's margin."""
        truth, share = self.truth, self.kernel.margin_percent / 100
        margins = {"cycles": share * truth.cycles, "ns": share * truth.ns}
        return bool(
            truth.wrong or truth.wrong_on_other_inputs or self.shifts_beyond(margins)
        )

    def claimed_margins(self, bound: Json) -> dict[str, float]:
        # A claim that is silent on the whole kernel is held to the file's margin.
        unstated = self.kernel.margin_percent / 100 * self.truth.ns
        whole_kernel = bound.get("whole_kernel_ns") or unstated
        return {"ns": whole_kernel, bound["unit"]: bound["margin"]}

    def against_null(self) -> list[str]:
        """All that contradicts a `no-effect`."""
        if self.result["verdict"] != "no-effect":
            return []
        bound, setup, truth = self.result["bound"], self.kernel.setup, self.truth
        wrong = {
            name: f"in {count} of {truth.trials} launches"
            for name, count in truth.wrong.items()
        }
        found = []
        if "out" in wrong:
            found.append(f"`out` is wrong {wrong['out']}")
        elif "out bits" in wrong and not bound.get("tolerances"):
            found.append(f"`out` differs {wrong['out bits']}, by an unnamed tolerance")
        if "aux" in wrong and setup.aux:
            found.append(f"`aux` is wrong {wrong['aux']}")
        elif "aux" in wrong and "aux" not in (bound.get("unobserved") or []):
            found.append(f"`aux`, unobserved and unnamed, differs {wrong['aux']}")
        if setup.witness and not truth.aux_set:
            found.append(f"no site ran with the warp split in {truth.trials} launches")
        return found + largest(self.shifts_beyond(self.claimed_margins(bound)))

    def against_effect(self) -> list[str]:
        """Why the truth does not bear an `effect` out. A shift of any size bears one out."""
        if self.result["verdict"] != "effect":
            return []
        truth = self.truth
        wrong = {*truth.wrong, *truth.wrong_on_other_inputs}
        if {"output", "mask"} & set(self.result["channels"]):
            observed = {"out", "aux"} if self.kernel.setup.aux else {"out"}
            agree = f"the results agree in {truth.trials} launches"
            return [] if wrong & observed else [agree]
        if self.shifts_beyond(ANY_SIZE) or "out" in wrong:
            return []
        return ["no time clearly moved", *map(describe, truth.shifts)]

    def counts(self) -> Counter[str]:
        verdict = self.result["verdict"]
        return Counter(
            {
                "Pairs": 1,
                "Truly changed": int(self.changed()),
                verdict if verdict in VERDICTS else "Other": 1,
                "False nulls": int(bool(self.against_null())),
                "Unconfirmed effects": int(bool(self.against_effect())),
            }
        )

    def detail(self, facts: list[str]) -> str:
        sites = " ".join(hex(offset) for offset, _ in self.mutant.words)
        lines = [
            f"- {self.kernel.name}.toml, {self.mutant.name} at {sites}: {self.kernel.about}",
            f"  - flipper: `{self.result['verdict']}`, {self.result['reason']}",
            f"  - truth: {'; '.join(facts)}",
        ]
        if bound := self.result.get("bound"):
            lines.insert(2, f"  - bound: {bound}")
        return "\n".join(lines)


def table(pairs: list[Pair]) -> list[list[Cell]]:
    """A row for each group of kinds."""
    counts: dict[str, Counter[str]] = {group: Counter() for group in [*GROUPS, "All"]}
    for pair in pairs:
        counts[GROUP_OF[pair.kernel.kind]].update(pair.counts())
        counts["All"].update(pair.counts())
    titles = [f"`{title}`" if title in VERDICTS else title for title in COLUMNS]
    rows: list[list[Cell]] = [["The change", *titles]]
    for group, row in counts.items():
        rows.append([group, *(row[title] for title in COLUMNS)])
    return rows


def print_failures(pairs: list[Pair]) -> None:
    for pair in pairs:
        if against := pair.against_null():
            print(f"A false null:\n{pair.detail(against)}")
        elif against := pair.against_effect():
            print(f"An unconfirmed effect:\n{pair.detail(against)}")
