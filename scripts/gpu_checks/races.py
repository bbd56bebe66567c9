"""Seeded kernels with block barriers, named barriers and warp syncs each have one sync switched off.
Half of them are safe without it, by construction. The model's answer for each is held against
Compute Sanitizer's racecheck, which runs the same patched code on the GPU and sees shared memory
only. No original has a race in its source, but racecheck flags a load that the compiler added and
[whose value is dropped](syncs.md#races). Then the kernels that once got a wrong answer are run on the
GPU.
"""

import random
import re
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import REPOSITORY, Cell, Json, Run, Sharing
from ._sync_kernels import ARGUMENTS, BLOCKS, THREADS, Kernel, random_kernel

TITLE = "Races, beside racecheck"
SHARING = Sharing.ANY_TIME

FILES = 16
KERNELS_IN_FILE = 19
HALVES = [range(FILES // 2), range(FILES // 2, FILES)]
TRUTHS = {
    "shared": "A race in shared memory",
    "global": "A race in global memory only",
    "atomics": "Atomics that do not commute",
    "safe": "Safe",
}
CASES = REPOSITORY / "crates/flipper/tests/fixtures/races"
# For each case, the offset of a barrier and the answers that are right for it.
RIGHT = {
    "colours-padded": (0x630, {"race", "needed"}),
    "float-atomics": (0x1C0, {"no-difference-seen"}),
    "last-block": (0x2B0, {"race", "needed"}),
    "named-barrier": (0x350, {"race", "needed"}),
}


def kernels(run: Run, file: int) -> list[Kernel]:
    rng = random.Random(f"{run.seed} {file}")
    return [
        random_kernel(f"k{file}_{number}", rng, is_safe=(file + number) % 2 == 0)
        for number in range(KERNELS_IN_FILE)
    ]


def has_recorded(run: Run, kernel: str, key: str) -> bool:
    """Whether the model's run of a kernel's experiment has this key in its log."""
    return f'"{key}"' in (run.work / kernel / "observations.jsonl").read_text()


def build(run: Run, file: int) -> None:
    """Compiles one file's kernels, writes their experiments, and switches their syncs off in a copy."""
    lines: list[str] = []
    selections = {}
    for kernel in kernels(run, file):
        selections[kernel.name] = (kernel.family(), len(lines) + kernel.line_of_sync())
        lines += kernel.lines()
    (run.work / f"{file}.cu").write_text("\n".join(lines) + "\n")
    nvcc = ["nvcc", "-cubin", "-arch=sm_90", "-lineinfo", "-w", f"{file}.cu"]
    subprocess.run([*nvcc, "-o", f"{file}.cubin"], cwd=run.work, check=True)
    patched = run.work / f"{file}.off.cubin"
    patched.write_bytes((run.work / f"{file}.cubin").read_bytes())
    scan = ["scan", f"{file}.cubin", "--sites", "--select"]
    all_sites = {
        family: run.flipper(*scan, f"family={family}").json["sites"]
        for family in ("block-barrier", "warp-sync")
    }
    for name, (family, line) in selections.items():
        select = ["--kernel", name, "--select", f"family={family},line={line}"]
        sites = [
            site
            for site in all_sites[family]
            if site["kernel"] == name
            and [frame["line"] for frame in site.get("source", [])][-1:] == [line]
        ]
        # The sync may have left no instruction, or one that is not safe to switch off.
        if not sites or any("COLLECTIVE" in site["text"] for site in sites):
            continue
        (run.work / f"{name}.toml").write_text(
            f'[kernel]\ncubin = "{file}.cubin"\nname = "{name}"\n'
            f"grid = {BLOCKS}\nblock = {THREADS}\nargs = {ARGUMENTS}\n"
            f'[[mutation]]\nname = "off"\noff = true\n'
            f'select = {{ family = "{family}", line = {line} }}\n'
        )
        model = ["--backend", "model", "--arch", "sm_90", "--out", name]
        run.flipper("run", f"{name}.toml", *model)
        # A GPU may fault where part of a warp reaches a block barrier.
        if has_recorded(run, name, "split_barrier"):
            (run.work / f"{name}.toml").unlink()
            continue
        run.flipper("patch", patched, *select, "--off", "-o", f"{name}.cubin")
        (run.work / f"{name}.cubin").replace(patched)


def prepare(run: Run) -> None:
    launcher = Path(__file__).with_name("_racecheck.cu")
    with ThreadPoolExecutor(FILES) as pool:
        builds = pool.map(build, [run] * FILES, range(FILES))
        nvcc = ["nvcc", str(launcher), "-lcuda", "-o", "launch"]
        subprocess.run(nvcc, cwd=run.work, check=True)
        list(builds)


def racecheck(run: Run, suffix: str, files: range) -> set[str]:
    """The kernels for which it reports an error or a warning."""
    tool = ["compute-sanitizer", "--tool", "racecheck", "--print-limit", "0"]
    cubins = [f"{file}{suffix}" for file in files]
    done = subprocess.run(
        [*tool, "./launch", *cubins],
        cwd=run.work,
        capture_output=True,
        text=True,
        timeout=100,
        check=False,
    )
    (run.work / f"racecheck{files[0]}{suffix}.txt").write_text(done.stdout)
    if f"launched {len(files) * KERNELS_IN_FILE}" not in done.stdout:
        raise OSError(f"racecheck did not run every kernel: {done.stdout[-500:]}")
    return set(re.findall(r"\bk\d+_\d+\b", done.stdout))


def modelled(run: Run, all_kernels: list[Kernel]) -> Json:
    files = [f"{kernel.name}.toml" for kernel in all_kernels]
    results = run.flipper(
        "run", *files, "--backend", "model", "--arch", "sm_90", "--out", "model"
    ).json
    verdicts = {mutant["verdict"] for mutant in results["mutants"]}
    if not verdicts <= {"predicted-same", "predicted-effect"}:
        raise OSError(f"not every mutant ends in the model: {verdicts}")
    return results


def compare(run: Run, all_kernels: list[Kernel], results: Json) -> None:
    with ThreadPoolExecutor() as pool:
        found = [
            pool.map(racecheck, [run] * 2, [suffix] * 2, HALVES)
            for suffix in (".cubin", ".off.cubin")
        ]
        originals, flagged = (first | second for first, second in found)
    counts: Counter[tuple[str, bool, str]] = Counter()
    for kernel, mutant in zip(all_kernels, results["mutants"], strict=True):
        answer = mutant["sync"]["answer"]
        column = "race" if answer == "needed" else answer
        counts[kernel.truth(), kernel.name in flagged, column] += 1
    columns = ["race", "no-difference-seen", "idle", "undecided"]
    answers = ["A race, or needed", "No difference seen", "Idle", "Undecided"]
    rows: list[list[Cell]] = [["Without the sync", "racecheck", *answers]]
    for truth, words in TRUTHS.items():
        for is_flagged in (True, False):
            row = [counts[truth, is_flagged, column] for column in columns]
            if any(row):
                rows.append([words, "flags it" if is_flagged else "is silent", *row])
    run.table(rows)

    def count(truths: list[str], flags: list[bool], answers: list[str]) -> int:
        return sum(
            number
            for (truth, is_flagged, answer), number in counts.items()
            if truth in truths and is_flagged in flags and answer in answers
        )

    every, either, clear = list(TRUTHS), [True, False], ["no-difference-seen", "idle"]
    total = count(every, either, columns)
    run.figure("Kernels", total, "at least 200", total >= 200)
    missed = count(every, [True], clear)
    run.figure("Flagged by racecheck, and cleared by flipper", missed, "0", not missed)
    missed = count(every[:-1], either, clear)
    run.figure("Racy by construction, and cleared by flipper", missed, "0", not missed)
    share = 100 * count(["safe"], either, ["race"]) / count(["safe"], either, columns)
    run.figure("Safe ones called races, %", round(share, 1), "at most 2", share <= 2)
    only = count(["global"], [False], ["race"])
    run.figure("Races in global memory that only flipper finds", only)
    doubted = [kernel.name for kernel in all_kernels if kernel.name in originals]
    run.figure("Originals that racecheck flags", len(doubted))
    dropped = sum(has_recorded(run, name, "dropped_load") for name in doubted)
    run.figure("Those in whose experiment the model finds a dropped load", dropped)
    racy = sum(bool(experiment["races"]) for experiment in results["experiments"])
    run.figure("Originals in which flipper finds a race", racy, "0", not racy)


def check(run: Run) -> None:
    all_kernels = [kernel for file in range(FILES) for kernel in kernels(run, file)]
    patched = [one for one in all_kernels if (run.work / f"{one.name}.toml").exists()]
    compare(run, patched, modelled(run, patched))
    files = [CASES / f"{name}.toml" for name in RIGHT]
    results = run.flipper("run", *files, "--backend", "gpu", "--out", "cases").json
    for mutant in results["mutants"]:
        name, (offset, right) = list(RIGHT.items())[mutant["experiment"]]
        if mutant["sites"][0]["offset"] == offset:
            answer = mutant["sync"]["answer"]
            run.figure(name, answer, " or ".join(sorted(right)), answer in right)
