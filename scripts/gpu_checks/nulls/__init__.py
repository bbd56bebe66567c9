"""Seeded pairs of a kernel and a mutant try to get a false `no-effect`. Most hide a real change across
lanes, warps, blocks, launches or memory spaces, and the rest change nothing. The truth about each
comes from a plain driver loop that shares no code with flipper. A `no-effect` is false if that loop
finds other results on inputs of the file's kind, a time that moved by clearly more than the stated
bound, or sites that never ran with the warp split. An `effect` is unconfirmed if the loop finds no change."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

from .. import Run
from . import folder, make, score, truth

TITLE = "Changes that try to hide"


def prepare(run: Run) -> None:
    make.make(run.work, str(run.program), run.seed)


def check(run: Run) -> None:
    kernels = folder.load(run.work)
    # The truth has a process of its own, which has left the GPU before flipper starts.
    with ProcessPoolExecutor(1) as process:
        truths = list(process.map(partial(truth.measure, run.work), kernels))
    files = [f"{kernel.name}.toml" for kernel in kernels]
    results = run.flipper("run", *files, "--backend", "gpu", "--out", "bundle").json
    judged = {
        (mutant["experiment"], *folder.words_of(mutant)): mutant
        for mutant in results["mutants"]
    }
    pairs = [
        score.Pair(kernel, mutant, measured, judged[(number, *mutant.words)])
        for number, kernel in enumerate(kernels)
        for mutant, measured in zip(kernel.mutants, truths[number], strict=True)
    ]
    score.print_failures(pairs)
    run.table(score.table(pairs))
    false_nulls = sum(bool(pair.against_null()) for pair in pairs)
    run.figure(
        "False nulls", f"{false_nulls} of {len(pairs)}", "none", false_nulls == 0
    )
