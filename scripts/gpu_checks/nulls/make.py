"""Draws the pairs, compiles them and writes their experiment files. It needs no GPU."""

import hashlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from .design import Design, Setup
from .edits import MARKS, Mutation
from .folder import TARGET, Kernel, Mutant, save, words_of
from .kinds import KERNELS, KINDS
from .listing import Listing

TERMINATES = "every loop is counted, and the changed value reaches no branch or address"


def source(declarations: str, designs: dict[str, Design]) -> str:
    parts = [f"#define {name} {value:#x}u" for name, value in MARKS.items()]
    parts += [Path(__file__).with_name("prelude.cuh").read_text(), declarations]
    for name, design in designs.items():
        parts += [
            f"// {design.about}",
            f'extern "C" __global__ void {name}(PARAMETERS) {{',
            f"    BEGIN\n{design.body}\n    END\n}}\n",
        ]
    return "\n".join(parts)


def compile_all(folder: Path, designs: dict[str, Design]) -> None:
    """Gives each kernel a cubin of its own, since flipper loads the whole of it each time.

    A declaration ends up in every cubin of its file, so only kernels that share it share a file.
    """
    arch = f"-arch={TARGET}"
    groups = sorted({"", *(design.declarations for design in designs.values())})
    for number, declarations in enumerate(groups):
        group = {n: it for n, it in designs.items() if it.declarations == declarations}
        file = folder / f"kernels-{number}.cu"
        file.write_text(source(declarations, group))
        ptx = file.with_suffix(".ptx")
        subprocess.run(["nvcc", arch, "-w", "-ptx", "-o", ptx, file], check=True)
        for name in group if declarations else ["gate", *group]:
            cubin = folder / f"{name}.cubin"
            subprocess.run(["ptxas", arch, "-e", name, "-o", cubin, ptx], check=True)
        ptx.unlink()


def arguments(setup: Setup, key: int) -> list[str]:
    out = 'type = "u32"'
    if setup.tolerance:
        named = zip(["absolute", "relative"], setup.tolerance)
        allowed = ", ".join(f"{name} = {value}" for name, value in named if value)
        out = f'type = "f32", tolerance = {{ {allowed} }}'
    aux = f', observe = "{setup.aux}"' if setup.aux else ""
    cycles = f'len = {setup.clocks}, observe = "cycles"' if setup.clocks else "len = 1"
    return [
        f'name = "out", {out}, len = {setup.threads}, observe = "output"',
        f'name = "in", type = "u32", len = {setup.threads}, fill = "{setup.fill}"',
        f'name = "aux", type = "u32", len = {setup.threads}, fill = "zero"{aux}',
        f'name = "cycles", type = "u64", {cycles}',
        f'name = "key", type = "u32", value = {key}',
        'name = "zero", type = "u32", value = 0',
    ]


def experiment(kernel: Kernel, mutations: list[Mutation], seed: int) -> str:
    setup = kernel.setup
    lines = [
        f"# {kernel.about}",
        f'name = "{kernel.name}"',
        "\n[kernel]",
        f'cubin = "{kernel.name}.cubin"',
        f'name = "{kernel.name}"',
        f"grid = {setup.grid}",
        f"block = {setup.block}",
        f"shared_bytes = {setup.shared_bytes}",
        "args = [",
        *(f"  {{ {argument} }}," for argument in arguments(setup, kernel.key)),
        "]",
        "\n[measure]",
        f"margin = {{ percent = {kernel.margin_percent} }}",
        f"seed = {seed}",
    ]
    for mutation in mutations:
        offsets = ", ".join(map(hex, sorted(site.offset for site in mutation.sites)))
        lines += [
            "\n[[mutation]]",
            f'name = "{mutation.name}"',
            f"select = {{ at = [{offsets}] }}",
            mutation.change,
        ]
        if mutation.changes_data:
            lines.append(f'assume_terminates = "{TERMINATES}"')
    return "\n".join(lines) + "\n"


def check_terminates(listing: Listing, mutation: Mutation) -> None:
    for site in mutation.sites if mutation.changes_data else []:
        if steered := listing.steered(site):
            raise ValueError(
                f"{mutation.name}: {site.offset:#x} could steer the {steered.name} at {steered.offset:#x}"
            )


def make_kernel(
    folder: Path, flipper: str, name: str, kind: str, design: Design, random: Random
) -> Kernel:
    cubin, file = folder / f"{name}.cubin", folder / f"{name}.toml"
    listing = Listing(cubin)
    mutations = [edit(listing, random) for edit in design.edits]
    for mutation in mutations:
        check_terminates(listing, mutation)
    kernel = Kernel(
        name=name,
        kind=kind,
        about=design.about,
        setup=design.setup,
        key=random.getrandbits(31) | 1,
        margin_percent=random.choice([0.5, 1, 2]) if design.setup.clocks else 2,
        position=cubin.read_bytes().index(listing.code()),
        mutants=[],
    )
    file.write_text(experiment(kernel, mutations, random.getrandbits(16)))
    command = [flipper, "run", str(file), "--dry-run", "--json", "--arch", TARGET]
    for planned in json.loads(subprocess.check_output(command))["mutants"]:
        mutant = Mutant(planned["mutation"], words_of(planned))
        if any(mutant.words == other.words for other in kernel.mutants):
            continue
        image = kernel.image(folder, mutant)
        if hashlib.sha256(image).hexdigest() != planned["sha256"]:
            raise ValueError(f"{mutant.name}: flipper would run another image")
        kernel.mutants.append(mutant)
    return kernel


def make(folder: Path, flipper: str, seed: int) -> None:
    # The kinds take turns, so that a check that runs out of time has met all of them.
    turns = sorted(
        (number, place, kind)
        for place, kind in enumerate(KINDS)
        for number in range(KERNELS[KINDS[kind]])
    )
    kinds, designs, randoms = {}, {}, {}
    for number, _, kind in turns:
        name = f"{kind.replace('-', '_')}_{number}"
        kinds[name], randoms[name] = kind, Random(f"{seed} {name}")
        designs[name] = KINDS[kind](randoms[name], number)
    compile_all(folder, designs)

    def make_one(name: str) -> Kernel:
        design, random = designs[name], randoms[name]
        try:
            return make_kernel(folder, flipper, name, kinds[name], design, random)
        except (ValueError, IndexError) as error:
            raise ValueError(f"{name}: {error}") from error

    with ThreadPoolExecutor() as pool:
        save(folder, list(pool.map(make_one, designs)))
