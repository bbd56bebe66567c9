"""Gets the truth and flipper's verdicts for the pairs of a folder, a batch of kernels at a time."""

import json
import subprocess
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

from . import truth
from .folder import TARGET, Json, Kernel, words_of
from .score import Pair
from .truth import Effort, Shift, Truth


@dataclass
class Check:
    folder: Path
    out: Path
    flipper: list[str]
    effort: Effort
    deadline: float
    device: str
    pairs: list[Pair] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    truth_seconds: float = 0
    flipper_seconds: float = 0
    runs: int = 0

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def cache(self, kernel: Kernel) -> tuple[Path, Json]:
        """Where a kernel's truth is kept, and what it must have been measured under."""
        return self.folder / "truth" / f"{kernel.name}.json", {
            "device": self.device,
            "kernel": kernel.digest(self.folder),
            "effort": asdict(self.effort),
        }

    def known_truth(self, kernel: Kernel) -> list[Truth] | None:
        path, conditions = self.cache(kernel)
        kept = json.loads(path.read_text()) if path.exists() else {}
        if kept.get("conditions") != conditions:
            return None
        return [
            Truth(**{**it, "shifts": [Shift(**shift) for shift in it["shifts"]]})
            for it in kept["mutants"]
        ]

    def keep_truth(self, kernel: Kernel, truths: list[Truth]) -> None:
        path, conditions = self.cache(kernel)
        kept = {"conditions": conditions, "mutants": [asdict(it) for it in truths]}
        path.parent.mkdir(exist_ok=True)
        path.with_suffix(".new").write_text(json.dumps(kept))
        path.with_suffix(".new").replace(path)

    def measure(self, kernels: list[Kernel]) -> None:
        """Measures in a process that is replaced after an error, and is gone before flipper starts."""
        missing = [it for it in kernels if self.known_truth(it) is None]
        while missing and self.seconds_left() > 0:
            with ProcessPoolExecutor(1) as process:
                while missing and self.seconds_left() > 0:
                    kernel = missing.pop(0)
                    job = process.submit(
                        truth.measure, self.folder, kernel, self.effort
                    )
                    try:
                        self.keep_truth(kernel, job.result())
                    except (OSError, BrokenExecutor) as error:
                        self.errors.append(f"{kernel.name}: no truth: {error}")
                        break

    def judge(self, kernels: list[Kernel]) -> None:
        """Gives the files to one `flipper run`, and to one each if that fails."""
        if not kernels or self.seconds_left() <= 0:
            return
        self.runs += 1
        files = [str(self.folder / f"{kernel.name}.toml") for kernel in kernels]
        options = ["--json", "--backend", "gpu", "--arch", TARGET]
        bundle = ["--out", str(self.out / str(self.runs))]
        try:
            done = subprocess.run(
                [*self.flipper, *files, *options, *bundle],
                capture_output=True,
                text=True,
                timeout=self.seconds_left(),
                check=False,
            )
        except subprocess.TimeoutExpired:
            return
        results = json.loads(done.stdout or "{}")
        if "mutants" in results:
            for number, kernel in enumerate(kernels):
                mine = [it for it in results["mutants"] if it["experiment"] == number]
                self.score(kernel, mine)
            return
        names = ", ".join(kernel.name for kernel in kernels)
        message = done.stderr.strip() or done.stdout.strip()
        self.errors.append(f"{names}: flipper exited {done.returncode}: {message}")
        for kernel in kernels if len(kernels) > 1 else []:
            self.judge([kernel])

    def score(self, kernel: Kernel, results: list[Json]) -> None:
        for mutant, measured in zip(kernel.mutants, self.known_truth(kernel) or []):
            result = next((it for it in results if words_of(it) == mutant.words), None)
            if result:
                self.pairs.append(Pair(kernel, mutant, measured, result))
            else:
                self.errors.append(f"{kernel.name}: flipper left out {mutant.name}")

    def run(self, kernels: list[Kernel]) -> None:
        start = time.monotonic()
        self.measure(kernels)
        middle = time.monotonic()
        self.judge([it for it in kernels if self.known_truth(it)])
        self.truth_seconds += middle - start
        self.flipper_seconds += time.monotonic() - middle


def device(folder: Path) -> str:
    """The GPU's name. This process never starts CUDA, so that it can start others that do."""
    with ProcessPoolExecutor(1) as process:
        return process.submit(truth.device, folder).result()
