"""A search launches the second series of programs on the GPU and in the model, and compares their
outputs. An audit then checks the two programs of `crates/flipper/tests/fixtures/miscompiles` as a
user's own PTX. ptxas shares their bugs."""

from . import REPOSITORY, Cell, Run, Sharing

TITLE = "Expressions on the GPU and in the model"
SHARING = Sharing.ANY_TIME
PROGRAMS = 2900
EXPRESSIONS = 100_000
OWN = REPOSITORY / "crates/flipper/tests/fixtures/miscompiles"


def agreement(run: Run) -> None:
    words = ["--series", "expressions", "--seed", 1, "--programs", PROGRAMS]
    search = run.flipper("search", *words, "--out", "search")
    searched = search.json["expressions"]["targets"][0]
    compared, differed = searched["gpu"]["expressions"], searched["gpu"]["differed"]
    run.figure(
        "Expressions on which the GPU and the model agreed",
        compared - differed,
        f"{EXPRESSIONS:,} or more",
        compared - differed >= EXPRESSIONS,
    )
    run.figure("Those on which they differed", differed, "0", differed == 0)
    programs = ", ".join(map(str, searched["gpu"]["programs"]))
    run.figure("The programs of those", programs or "none")
    table: list[list[Cell]] = [["Kind in that search", "Right", "Found on the GPU"]]
    for row in search.json["miscompiles"]:
        if row["shown_by"] == "gpu":
            table.append([f"`{row['kind']}`", row["expected"], row["found"]])
    run.table(table)


def own_ptx(run: Run) -> None:
    files = sorted(OWN.glob("*.toml"))
    own = run.flipper("audit", *files, "--programs", 0, "--out", "own")
    wrong = len(own.json["launched"]["wrong"])
    run.figure("Own programs found wrong", wrong, str(len(files)), wrong == len(files))


def check(run: Run) -> None:
    agreement(run)
    own_ptx(run)
