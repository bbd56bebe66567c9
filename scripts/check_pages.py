#!/usr/bin/env python3
"""Opens each kind of page in headless Chromium, at a desktop's width and a phone's.

It makes the bundles with the stand-in driver, the CPU model and recorded runs, so it needs no GPU.
It needs Playwright, Chromium and ptxas.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, ViewportSize, sync_playwright

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "crates" / "flipper" / "tests" / "fixtures"
SCREENS = [ViewportSize(width=1280, height=720), ViewportSize(width=390, height=844)]
GREEN, GREY, RED = "rgb(0, 120, 90)", "rgb(95, 107, 118)", "rgb(179, 18, 63)"
ORANGE, YELLOW = "rgb(196, 80, 0)", "rgb(138, 109, 0)"
# The join at 0x280 of two_way, with bit 73 flipped.
FLIPPED = 0x000FEA00_03800000_00000000_00007941 | 1 << 73
SMALLEST_TEXT_PIXELS = 9
EXPERIMENT = """
[kernel]
cubin = "sm_90.cubin"
name = "two_way"
grid = 1
block = 32
args = [
  { name = "out", type = "u32", len = 32, observe = "output" },
  { name = "in", type = "u32", len = 32, fill = "iota" },
  { name = "mask", type = "u32", len = 64, fill = "zero", observe = "mask" },
  { name = "cycles", type = "u64", len = 32, observe = "cycles" },
  { name = "n", type = "u32", value = 20 },
]
[measure]
margin = { cycles = 5 }
[[mutation]]
name = "bit 73"
select = { at = [0x280] }
flip = [73]
"""


@dataclass(frozen=True)
class Expected:
    """What a folder's first screen must show."""

    folder: str
    colour: str
    outcome: str
    limit: str
    attention: str = ""


PAGES = [
    Expected("run", GREEN, "Every expectation held", "not a Blackwell result"),
    Expected("void", RED, "This run is void", "stand-in", "results vary"),
    Expected("contradicted", RED, "contradicted", "stand-in", "Expected no-effect"),
    Expected("model", GREY, "not measured", "not hardware results"),
    Expected("workload", GREEN, "had an effect", "It holds only for"),
    Expected("baseline", GREY, "drift was not looked for", "nothing of drift"),
    Expected("no-drift", GREY, "No drift", "Not all of this ran on hardware"),
    Expected("drift", RED, "Drift in effect", "hardware", "effect: exp: bit 73"),
    Expected("same", GREEN, "No drift", "only the kernels that were run"),
    Expected("history", RED, "Drift in 1 of 2 later runs", "hardware", "Bundle 2"),
    Expected("search", ORANGE, "1 finding", "not hardware results", "program_"),
    Expected("capture", YELLOW, "3 replayed exactly", "program's data", "await"),
    Expected("replication", ORANGE, "main claim is untested", "stand-in", "BRA.U"),
    Expected("pool", YELLOW, "No Blackwell result exists yet", "Blackwell", "BRA.U"),
]


def make_folders(program: Path, standin: Path, place: Path) -> None:
    (place / "libcuda.so").symlink_to(standin)
    shutil.copy(ROOT / "experiments" / "reference" / "sm_90.cubin", place)
    (place / "exp.toml").write_text(EXPERIMENT)
    (place / "null.toml").write_text(EXPERIMENT + 'expect = "no-effect"')
    shutil.copytree(FIXTURES / "format-2", place / "run")
    shutil.copytree(FIXTURES / "workload-2", place / "workload")
    shutil.copytree(FIXTURES / "capture" / "format-1", place / "capture")

    def flipper(words: str, code: int, action: object = None, word: int = 0) -> None:
        compiled = str(ROOT / "cubins" / "barriers" / "sm_120.cubin")
        script = {"compiled": compiled, "rules": [[word, action]] if action else []}
        driver = {"LD_LIBRARY_PATH": str(place), "FLIPPER_STANDIN": json.dumps(script)}
        done = subprocess.run(
            [program, *words.split()],
            cwd=place,
            env=os.environ | driver,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != code:
            raise SystemExit(f"{words}: exit {done.returncode}\n{done.stderr}")

    slower = {"Delay": 900}
    flipper("report run", 0)
    flipper("report workload", 0)
    flipper("report capture", 0)
    flipper("run exp.toml --out void", 5, {"Scribble": 0}, FLIPPED ^ 1 << 73)
    flipper("run null.toml --out contradicted", 3, slower, FLIPPED)
    flipper("run builtin:barrier-class --backend model --out model", 0)
    audit = "audit exp.toml --programs 0"
    flipper(f"{audit} --out baseline", 0)
    flipper(f"{audit} --baseline baseline --out no-drift", 0)
    stalled = {"RunAs": FLIPPED & ~(15 << 105) | 11 << 105}
    flipper(f"{audit} --baseline baseline --out drift", 3, stalled, FLIPPED)
    flipper("compare run run --out same", 0)
    flipper("compare baseline no-drift drift --out history", 3)
    flipper("search --meaning no-wait --programs 50 --out search", 3)
    only = "class-waits,branch-divergent,warp-sync"
    flipper(f"replicate --only {only} --out replication", 4)
    shutil.copytree(FIXTURES / "format-1", place / "old")
    flipper("pool run old model replication baseline drift search --out pool", 0)

    for expected in PAGES:
        page = place / expected.folder / "report.html"
        written = page.read_text()
        page.unlink()
        flipper(f"report {expected.folder}", 0)
        if page.read_text() != written:
            raise SystemExit(f"{expected.folder}: `report` draws another page")


def first_screen(page: Page, expected: Expected, height: int) -> list[str]:
    """What is wrong with it."""
    faults = []
    texts = {"#outcome": expected.outcome, "#limit": expected.limit}
    for part in ["h1", "#question", "#subject", "#outcome", "#limit"]:
        text, box = page.inner_text(part), page.locator(part).bounding_box()
        if not text or texts.get(part, "") not in text:
            faults.append(f"{part} says {text!r}")
        if not box or box["y"] + box["height"] > height:
            faults.append(f"{part} is not on the first screen")
    colour = page.eval_on_selector(".answer", "e => e.style.borderColor")
    if colour != expected.colour:
        faults.append(f"its colour is {colour}")
    attention = page.text_content("#attention") or ""
    if expected.attention not in attention:
        faults.append(f"what needs attention is {attention!r}")
    return faults


def layout(page: Page, folder: Path) -> list[str]:
    """What is out of sight, too small to read, or linked to nothing."""
    faults: list[str] = page.evaluate(
        """least => {
        const all = query => [...document.querySelectorAll(query)];
        const seen = query => all(query).filter(e => e.checkVisibility());
        const scale = e => e.ownerSVGElement.getBoundingClientRect().width
            / e.ownerSVGElement.viewBox.baseVal.width;
        const small = e => scale(e) * parseFloat(getComputedStyle(e).fontSize) < least;
        const hidden = e => e.getBoundingClientRect().right > innerWidth;
        const lost = e => !document.getElementById(decodeURIComponent(e.hash.slice(1)));
        return [
            ...(document.documentElement.scrollWidth > innerWidth ? ["it is too wide"] : []),
            ...seen(".chip").filter(hidden).map(e => `out of sight: ${e.textContent}`),
            ...seen("svg text").filter(small).map(e => `too small: ${e.textContent}`),
            ...all("a[href^='#']").filter(lost).map(e => `no target: ${e.hash}`),
        ];
    }""",
        SMALLEST_TEXT_PIXELS,
    )
    files = page.eval_on_selector_all(
        "a:not([href^='#'])", "all => all.map(e => e.getAttribute('href'))"
    )
    return faults + [f"no file: {it}" for it in files if not (folder / it).exists()]


def evidence(page: Page, folder: Path) -> list[str]:
    """The replication's findings that take over two clicks, or that a print leaves out."""

    def read(name: str) -> Any:
        return json.loads((folder / name).read_text())

    mutants = read("verdicts.json")["mutants"]
    claims = enumerate(read("scorecard.json")["claims"])
    differing = [f"#claim-{n}" for n, it in claims if it["status"] == "differs"]
    effects = [f"#mutant-{it['id']}" for it in mutants if it["verdict"] == "effect"]
    faults = [] if differing and effects else ["there is nothing to click on"]
    for target in differing + effects:
        page.goto(page.url.split("#")[0])
        link = f"#attention a[href='{target}']"
        if not page.is_visible(link):
            page.click(f"#attention details:has(a[href='{target}']) > summary")
        page.click(link)
        shown = page.locator(f"{target} .decided" if target in effects else target)
        box = shown.bounding_box()
        if not box or not -1 <= box["y"] < page.evaluate("innerHeight"):
            faults.append(f"two clicks do not show {target}")

    page.goto(page.url.split("#")[0])
    page.emulate_media(media="print")
    for mutant in mutants:
        if mutant["evidence"] and mutant["verdict"] != "no-effect":
            printed = page.inner_text(f"#mutant-{mutant['id']}")
            details = [
                it["detail"].replace("`", "") for it in mutant["evidence"].values()
            ]
            if not all(it in printed for it in ["Decided by", *details]):
                faults.append(f"a print lacks the evidence of mutant {mutant['id']}")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flipper", type=Path)
    parser.add_argument("standin", type=Path, help="libflipper_standin.so")
    parser.add_argument("--keep", type=Path, help="make the pages in this new folder")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        place = (args.keep or Path(name, "pages")).resolve()
        place.mkdir()
        make_folders(args.flipper.resolve(), args.standin.resolve(), place)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        faults = []
        for expected in PAGES:
            folder = place / expected.folder
            for screen in SCREENS:
                page = browser.new_page(viewport=screen)
                page.goto((folder / "report.html").as_uri())
                found = first_screen(page, expected, screen["height"])
                found += layout(page, folder)
                if expected.folder == "replication":
                    found += evidence(page, folder)
                where = f"{expected.folder}, {screen['width']} pixels wide"
                faults += [f"{where}: {it}" for it in found]
                page.close()
    if faults:
        raise SystemExit("\n".join(faults))
    print(f"{len(PAGES)} pages pass at {len(SCREENS)} widths")


if __name__ == "__main__":
    main()
