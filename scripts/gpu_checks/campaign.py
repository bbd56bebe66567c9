"""`scripts/bench_campaign.py` times whole commands on the reference `two_way` kernel, with distinct
mutants that only lengthen stalls. Its peers are a bare driver loop in C, with no guards, read-back
or files, and release 0.1.2, whose full verdicts had no launches with a cold cache, beside other work
or with other poisons."""

import bench_campaign

from . import Run

TITLE = "The speed of a campaign"
SCREENED = 10_000
JUDGED = 200


def check(run: Run) -> None:
    if run.peer is None:
        raise ValueError("this part needs --peer")
    programs = [run.program, run.peer]
    rates = bench_campaign.measure(programs, run.work, SCREENED, JUDGED)
    own, peer = rates.programs
    run.figure("Mutants a second in the bare loop", round(rates.bare_loop))
    run.figure(
        "Mutants screened a second",
        round(own.screened),
        f"at least the earlier release's {peer.screened:.0f}",
        own.screened >= peer.screened,
    )
    run.figure(
        "Full verdicts a second",
        round(own.judged, 1),
        f"at least the earlier release's {peer.judged:.1f}",
        own.judged >= peer.judged,
    )
