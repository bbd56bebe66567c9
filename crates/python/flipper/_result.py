"""A run's results, as the program judged them."""

from __future__ import annotations

import html
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._program import Error

if TYPE_CHECKING:
    import pandas as pd

# A key that only one kind's JSON has. A replication or an audit gives the verdicts of its run.
_KINDS = [
    ("findings", "search"),
    ("chips", "pool"),
    ("capture", "capture"),
    ("bundles", "comparison"),
]
_VERDICT_COLUMNS = {
    "id": "int64",
    "experiment": "int64",
    "name": "string",
    "case": "object",
    "target": "string",
    "backend": "string",
    "mutation": "string",
    "verdict": "string",
    "reason": "string",
    "expect": "string",
    "met": "boolean",
    "channels": "object",
    "estimate": "float64",
    "low": "float64",
    "high": "float64",
    "margin": "float64",
    "unit": "string",
    "answer": "string",
    "file": "string",
    "line": "Int64",
    "cost_percent": "float64",
}
_LINE_COLUMNS = {
    "experiment": "int64",
    "file": "string",
    "line": "int64",
    "lanes": "float64",
    "splits": "Int64",
    "syncs": "object",
    "answers": "object",
    "cost_percent": "float64",
    "free_syncwarps": "int64",
    "syncwarps_needed": "boolean",
    "source_text": "string",
}
_RACE_COLUMNS = {
    "experiment": "int64",
    "between": "string",
    "memory": "string",
    "first_file": "string",
    "first_line": "Int64",
    "first_offset": "int64",
    "second_file": "string",
    "second_line": "Int64",
    "second_offset": "int64",
}
_SAMPLE_COLUMNS = {
    "experiment": "int64",
    "case": "string",
    "trial": "string",
    "mutant": "Int64",
    "stalls": "Int64",
    "unit": "string",
    "arm": "string",
}


def _is_own(path: Path) -> bool:
    """A folder may come from anyone, so a link in it is not followed."""
    return path.is_file() and not path.is_symlink()


def _shown_cost(sync: dict[str, Any]) -> float | None:
    """By how many percent a sync lengthens a launch, if the timing test showed that it does."""
    cost = sync.get("cost")
    return float(cost["percent"]) if cost and cost["shown"] else None


class Mutant(Mapping[str, Any]):
    """The verdict on one patched kernel. As a mapping it has every field of `verdicts.json`."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields
        self.id: int = fields["id"]
        self.experiment: int = fields["experiment"]
        self.mutation: str = fields["mutation"]
        self.verdict: str = fields["verdict"]
        self.reason: str = fields["reason"]
        self.expect: str | None = fields["expect"]
        self.met: bool | None = fields["met"]
        self.channels: list[str] = fields["channels"]

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"<Mutant {self.id}, {self.mutation!r}: {self.verdict}>"


class Result:
    """What a folder holds. `notes` has its limits, which go wherever it is quoted.

    Only runs, replications and audits have mutants. The other kinds have their findings in `json`.
    """

    def __init__(
        self, json: dict[str, Any], folder: str | os.PathLike[str] | None = None
    ) -> None:
        self.json = json
        self.bundle = Path(folder or json["bundle"]).absolute()
        self.kind = next((kind for key, kind in _KINDS if key in json), "run")
        self.backend: str = json.get("backend", "")
        self.exit_code: int = json.get("exit", 0)
        self.notes: list[str] = json.get("notes", json.get("limits", []))
        run = json if self.kind == "run" else {"experiments": [], "mutants": []}
        self.experiments: list[dict[str, Any]] = run["experiments"]
        self.mutants = [Mutant(fields) for fields in run["mutants"]]

    def verdicts(self) -> pd.DataFrame:
        """A row for each mutant."""
        places = {
            number: {"file": line["file"], "line": line["line"]}
            for _, line in self._each("lines")
            for number in line["syncs"]
        }
        rows = [self._row(one) | places.get(one.id, {}) for one in self.mutants]
        return self._frame(rows, _VERDICT_COLUMNS)

    def lines(self) -> pd.DataFrame:
        """A row for each source line of a kernel whose syncs were switched off."""
        syncs = {mutant.id: mutant.get("sync") for mutant in self.mutants}
        rows = []
        for experiment, line in self._each("lines"):
            own = [sync for number in line["syncs"] if (sync := syncs.get(number))]
            costs = [cost for sync in own if (cost := _shown_cost(sync)) is not None]
            free = line.get("free_syncwarps", {})
            found = {
                "experiment": experiment,
                "answers": [sync["answer"] for sync in own],
                "cost_percent": max(costs, key=abs, default=None),
                "free_syncwarps": free.get("count", 0),
                "syncwarps_needed": free.get("needed"),
            }
            rows.append(line | found)
        return self._frame(rows, _LINE_COLUMNS)

    def races(self) -> pd.DataFrame:
        """A row for each race that the model found in an original."""
        rows = [
            {"experiment": experiment, **race}
            | {
                f"{side}_{key}": value
                for side in ("first", "second")
                for key, value in race[side].items()
            }
            for experiment, race in self._each("races")
        ]
        return self._frame(rows, _RACE_COLUMNS)

    def _each(self, key: str) -> Iterator[tuple[int, dict[str, Any]]]:
        """The entries of a list that experiments have, each with its experiment's index."""
        for index, experiment in enumerate(self.experiments):
            for entry in experiment.get(key) or []:
                yield index, entry

    def _frame(
        self, rows: list[dict[str, Any]], columns: dict[str, str]
    ) -> pd.DataFrame:
        import pandas as pd

        self._require_run()
        table = pd.DataFrame(rows, columns=list(columns)).astype(columns)
        table.attrs["notes"] = self.notes
        return table

    def samples(self) -> pd.DataFrame:
        """A row for each load, with the time of each launch. The model measures none."""
        import pandas as pd

        self._require_run()
        path = self.bundle / "samples.csv"
        if not _is_own(path):
            raise Error(
                f"{path} is missing; a workload has none, and `load` writes a kernel's"
            )
        table = pd.read_csv(path, dtype=_SAMPLE_COLUMNS)
        # In the file, names are made safe for spreadsheets.
        names = {index: it["name"] for index, it in enumerate(self.experiments)}
        table["name"] = table["experiment"].map(names).astype("string")
        mutations = {mutant.id: mutant.mutation for mutant in self.mutants}
        table["mutation"] = table["mutant"].map(mutations).astype("string")
        table.attrs["notes"] = self.notes
        return table

    def _require_run(self) -> None:
        if self.kind != "run":
            raise Error(f"{self.bundle} is a {self.kind}; its results are in `json`", 2)

    def _row(self, mutant: Mutant) -> dict[str, Any]:
        subject = self.json.get("workload") or self.experiments[mutant.experiment]
        timing = mutant["timing"] or {}
        low, high = timing.get("interval", (None, None))
        times = {"estimate": timing.get("estimate"), "low": low, "high": high}
        sync = mutant.get("sync") or {}
        answer = {"answer": sync.get("answer"), "cost_percent": _shown_cost(sync)}
        return {**subject, **mutant, **times, **answer, "backend": self.backend}

    def __repr__(self) -> str:
        if self.kind != "run":
            said = self.json.get("summary") or self.json.get("outcome") or ""
            head = f"{self.bundle} ({self.kind}, exit {self.exit_code}) {said}"
            return "\n".join([head.rstrip(), *self.notes])
        counts = Counter(mutant.verdict for mutant in self.mutants)
        tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
        subjects = [*self.experiments, self.json.get("workload") or {}]
        voids = [
            f"`{it['name']}` is void: {it['void']}."
            for it in subjects
            if it.get("void")
        ]
        head = f"{self.bundle} ({self.backend}, exit {self.exit_code}): {tally or 'no mutants'}"
        return "\n".join([head, *voids, *self.notes])

    def _repr_html_(self) -> str:
        """The bundle's report, in a frame that keeps its styles from the notebook's."""
        report = self.bundle / "report.html"
        if not _is_own(report):
            return f"<pre>{html.escape(repr(self))}</pre>"
        page = html.escape(report.read_text(encoding="utf-8"))
        style = "width: 100%; height: 600px; border: 0; resize: vertical"
        return f'<iframe title="flipper report" sandbox style="{style}" srcdoc="{page}"></iframe>'
