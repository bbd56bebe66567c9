#!/usr/bin/env python3
"""Opens each kind of page in headless Chromium, at a desktop's width and a phone's.

It makes the bundles with the stand-in driver, the CPU model and recorded runs, so it needs no GPU.
It needs Playwright, Chromium and ptxas. Its Blackwell results are made up: they come from a copy
of the stand-in under another name, and serve only to look at the pages that a real one would get.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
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
SCREEN_COLUMNS, SCREEN_LINES = 100, 40
STAND_IN, MADE_UP = b"flipper stand-in", b"MADE-UP, not GPU"
MISCOMPILE = ["popc.b32", "clz.b32"]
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
    Expected("run", YELLOW, "Every expectation held", "not a Blackwell result"),
    Expected("void", RED, "This run is void", "stand-in", "results vary"),
    Expected("contradicted", RED, "contradicted", "stand-in", "Expected no-effect"),
    Expected("model", GREY, "could reveal 4 of the 5", "not hardware results"),
    Expected("workload", GREEN, "had an effect", "It holds only for"),
    Expected("baseline", GREY, "drift was not looked for", "nothing of drift"),
    Expected("no-drift", GREY, "No drift", "None of this ran on hardware"),
    Expected("drift", RED, "Drift in effect", "hardware", "effect: exp: bit 73"),
    Expected("miscompile", RED, "wrong result", "nothing of drift", "program_0_"),
    Expected("same", GREEN, "No drift", "tolerance on a kernel's time"),
    Expected("history", RED, "Drift in 1 of 2 later runs", "hardware", "Run 2"),
    Expected("search", ORANGE, "1 finding", "not hardware results", "program_"),
    Expected("capture", YELLOW, "3 replayed exactly", "program's data", "await"),
    Expected("replication", ORANGE, "Of its 9 other claims", "stand-in"),
    Expected("made-up", RED, "main claim does not hold", "", "lanes that sleep"),
    Expected("pool", YELLOW, "No Blackwell result exists yet", "Blackwell", "BRA.U"),
    Expected("opposed", ORANGE, "disputed on sm_120", "own architecture", "disputed"),
]


@dataclass(frozen=True)
class Lab:
    """A folder in which flipper meets the stand-in driver."""

    program: Path
    place: Path

    def flipper(self, words: str, code: int, driver: str = "", **script: object) -> str:
        """Runs a command with the driver in a subfolder, and gives what it printed."""
        if "ptxas" not in script:
            script["compiled"] = str(ROOT / "cubins" / "barriers" / "sm_120.cubin")
        variables = {
            "LD_LIBRARY_PATH": str(self.place / driver),
            "FLIPPER_STANDIN": json.dumps(script),
        }
        done = subprocess.run(
            [self.program, *words.split()],
            cwd=self.place,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != code:
            raise SystemExit(f"{words}: exit {done.returncode}\n{done.stderr}")
        return done.stdout


def make_runs_and_audits(lab: Lab) -> None:
    for recorded in ["run", "workload", "capture"]:
        lab.flipper(f"report {recorded}", 0)
    scribbling = [[FLIPPED ^ 1 << 73, {"Scribble": 0}]]
    lab.flipper("run exp.toml --out void", 5, rules=scribbling)
    slower = [[FLIPPED, {"Delay": 900}]]
    lab.flipper("run null.toml --out contradicted", 3, rules=slower)
    lab.flipper("run builtin:barrier-class --backend model --out model", 0)
    audit = "audit exp.toml --time 0s --programs"
    lab.flipper(f"{audit} 0 --out baseline", 0)
    lab.flipper(f"{audit} 0 --baseline baseline --out no-drift", 0)
    stalled = [[FLIPPED, {"RunAs": FLIPPED & ~(15 << 105) | 11 << 105}]]
    lab.flipper(f"{audit} 0 --baseline baseline --out drift", 3, rules=stalled)
    lab.flipper(f"{audit} 2 --out miscompile", 3, ptxas=True, miscompiles=MISCOMPILE)
    lab.flipper("compare run run --out same", 0)
    lab.flipper("compare baseline no-drift drift --out history", 3)


def make_studies(lab: Lab) -> None:
    lab.flipper("search --meaning no-wait --programs 50 --out search", 3)
    only = "class-waits,branch-divergent,warp-sync"
    lab.flipper(f"replicate --only {only} --out replication", 4)
    blackwell = "replicate --only class-waits --out"
    lab.flipper(f"{blackwell} made-up", 3, "renamed", sm=120, meaning="holds-sleeping")
    lab.flipper(f"{blackwell} made-up-null", 0, "renamed", sm=120)
    lab.flipper("pool made-up made-up-null --out opposed", 0)


def make_folders(lab: Lab, standin: Path) -> None:
    place = lab.place
    (place / "libcuda.so").symlink_to(standin)
    (place / "renamed").mkdir()
    renamed = standin.read_bytes().replace(STAND_IN, MADE_UP)
    (place / "renamed" / "libcuda.so").write_bytes(renamed)
    shutil.copy(ROOT / "experiments" / "reference" / "sm_90.cubin", place)
    (place / "exp.toml").write_text(EXPERIMENT)
    (place / "null.toml").write_text(EXPERIMENT + 'expect = "no-effect"')
    shutil.copytree(FIXTURES / "format-1", place / "old")
    shutil.copytree(FIXTURES / "format-2", place / "run")
    shutil.copytree(FIXTURES / "workload-2", place / "workload")
    shutil.copytree(FIXTURES / "capture" / "format-1", place / "capture")
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda make: make(lab), [make_runs_and_audits, make_studies]))
    lab.flipper("pool run old model replication baseline drift search --out pool", 0)


def drawn_again(lab: Lab, folder: str) -> list[str]:
    """What is wrong with the summary and the page that `flipper report` makes."""
    page = lab.place / folder / "report.html"
    written = page.read_text()
    page.unlink()
    lines = lab.flipper(f"report {folder}", 0).splitlines()
    faults = [] if page.read_text() == written else ["`report` draws another page"]
    if len(lines) > SCREEN_LINES or max(map(len, lines)) > SCREEN_COLUMNS:
        faults.append("its summary does not fit one screen")
    return faults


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
        const outside = e => {
            const [own, svg] = [e, e.ownerSVGElement].map(e => e.getBoundingClientRect());
            return own.left < svg.left - 1 || own.right > svg.right + 1 || e.textContent.endsWith("…");
        };
        const uncued = e => e.scrollWidth > e.clientWidth + 1
            && !e.parentNode.querySelector(".swipe")?.checkVisibility();
        const ids = all("[id]").map(e => e.id);
        return [
            ...ids.filter((id, place) => ids.indexOf(id) < place).map(id => `twice: ${id}`),
            ...seen("svg text").filter(outside).map(e => `cut off: ${e.textContent}`),
            ...seen(".drawing").filter(uncued).map(e => "a figure scrolls with no cue"),
            ...all("#attention > ul .aside").filter(e => !e.checkVisibility())
                .map(e => `hidden: ${e.textContent}`),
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
    if "utant" in page.inner_text("main") and "cop" not in page.inner_text("main"):
        faults.append("it does not say what a mutant is")
    return faults + [f"no file: {to}" for to in files if not (folder / to).exists()]


def evidence(page: Page, folder: Path) -> list[str]:
    """The claims of a replication that link to no evidence, and what a print leaves out."""

    def read(name: str) -> Any:
        return json.loads((folder / name).read_text())

    faults = []
    for claim in read("scorecard.json")["claims"]:
        table = "#scorecard" if claim["author"] == "study" else "#own-claims"
        row = page.locator(f"{table} #claim-{claim['id']}")
        needs_link = claim["author"] == "study" and claim["status"] != "not-testable"
        if row.count() != 1 or (needs_link and not row.locator("a").count()):
            faults.append(f"{claim['id']} is not in {table} with a link")
    page.emulate_media(media="print")
    for mutant in read("verdicts.json")["mutants"]:
        if mutant["evidence"] and mutant["verdict"] != "no-effect":
            printed = page.inner_text(f"#mutant-{mutant['id']}")
            pieces = mutant["evidence"].values()
            details = [piece["detail"].replace("`", "") for piece in pieces]
            if not all(part in printed for part in ["Decided by", *details]):
                faults.append(f"a print lacks the evidence of mutant {mutant['id']}")
    return faults


def printed(page: Page) -> list[str]:
    """The tables that stay folded in print, other than those of a plain null."""
    page.emulate_media(media="print")
    hidden: int = page.evaluate(
        """() => [...document.querySelectorAll("table")]
            .filter(e => !e.checkVisibility() && !e.closest(".optional")).length"""
    )
    return [f"a print lacks {hidden} tables"] if hidden else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flipper", type=Path)
    parser.add_argument("standin", type=Path, help="libflipper_standin.so")
    parser.add_argument("--keep", type=Path, help="make the pages in this new folder")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        place = (args.keep or Path(name, "pages")).resolve()
        place.mkdir()
        lab = Lab(args.flipper.resolve(), place)
        make_folders(lab, args.standin.resolve())
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        faults = []
        page = browser.new_page()
        for expected in PAGES:
            folder = place / expected.folder
            found = drawn_again(lab, expected.folder)
            page.goto((folder / "report.html").as_uri())
            page.emulate_media(media="screen")
            for screen in SCREENS:
                page.set_viewport_size(screen)
                seen = first_screen(page, expected, screen["height"])
                seen += layout(page, folder)
                found += [f"{screen['width']} pixels wide, {fault}" for fault in seen]
            if (folder / "scorecard.json").exists():
                found += evidence(page, folder)
            found += printed(page)
            faults += [f"{expected.folder}: {fault}" for fault in found]
    if faults:
        raise SystemExit("\n".join(faults))
    print(f"{len(PAGES)} pages pass at {len(SCREENS)} widths")


if __name__ == "__main__":
    main()
