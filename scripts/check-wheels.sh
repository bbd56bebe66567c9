#!/usr/bin/env bash
# Builds both wheels, unoptimised, and uses them as someone with no Rust would. It runs on x86-64,
# and needs qemu-aarch64 and the settings of scripts/install-tools.sh.
#
#     scripts/check-wheels.sh target/debug/deps/libflipper_standin.so
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
stand_in=$(realpath -e "${1:?usage: check-wheels.sh STAND_IN}")
cross=${FLIPPER_CROSS:?run scripts/install-tools.sh}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$repository/target/wheels}

cd "$repository"
(
  PATH=$cross/bin:$PATH
  scripts/build-wheels.sh --profile unoptimised --out "$work"
  cargo zigbuild --quiet --locked --profile unoptimised -p flipper-standin --target aarch64-unknown-linux-gnu.2.28
)
cd "$work"

# The wheel and the tracer inside its program are for this machine, and need no glibc after 2.28.
check_symbols() {
  local machine=$1 name=$2 built tracer newest
  auditwheel show ./*_"$machine".whl | tr '\n' ' ' | grep -qE "tag: +\"manylinux_2_28_$machine\""
  python3 -m zipfile -e ./*_"$machine".whl "$machine"
  install "$machine"/*.data/scripts/flipper "$machine/program"
  built=("$CARGO_TARGET_DIR/$machine"-*/unoptimised/build/flipper-engine-*/out/libtracer.so)
  tracer=$(ls -t "${built[@]}" | sed -n 1p)
  python3 -c 'import sys; part, whole = (open(it, "rb").read() for it in sys.argv[1:]); assert part in whole' \
    "$tracer" "$machine/program"
  readelf --file-header "$tracer" | grep "Machine: .*$name" >/dev/null
  newest=$( (echo GLIBC_2.28 && readelf --version-info "$tracer") | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -1)
  [[ $newest == GLIBC_2.28 ]]
  echo "$machine: needs glibc 2.28"
}
check_symbols x86_64 X86-64
check_symbols aarch64 AArch64

python3 -m venv clean
clean/bin/pip install --quiet --disable-pip-version-check ./*_x86_64.whl pytest
bare() { env -i PATH="$work/clean/bin" HOME="$work" "$@"; }
bare flipper run builtin:barrier-class --backend model --out installed >installed.txt
grep -q 'the CPU model, with code for sm_120' installed.txt
grep -q 'All 5 positive controls would change the results' installed.txt
bare FLIPPER_STANDIN_LIBRARY="$stand_in" \
  pytest --quiet -p no:cacheprovider "$repository/crates/python/tests"
ln -s "$repository/experiments" .
sed -n '/^```python$/,/^```$/p' "$repository/docs/python.md" | sed '/^```/d' | bare python - >/dev/null
echo "x86_64: the installed wheel works from the command line and from Python"

# Each program on a real glibc 2.28.
sysroot=$cross/x86_64-conda-linux-gnu/sysroot
loader=("$sysroot/lib64/ld-linux-x86-64.so.2" --library-path "$sysroot/lib64")
emulator=("$(command -v qemu-aarch64)" -L "$cross/aarch64-conda-linux-gnu/sysroot")
run_on_model() {
  bare "${@:2}" "$1/program" run builtin:barrier-class --backend model --out "$1/model" >/dev/null
  cmp installed/verdicts.json "$1/model/verdicts.json"
  echo "$1: on glibc 2.28 the model gives the same verdicts"
}
run_on_model x86_64 "${loader[@]}"
run_on_model aarch64 "${emulator[@]}"

# An emulated launch misses its deadline if other checks starve it, so wait until .ci/run is idle.
mkdir -p "$repository/target"
flock "$repository/target/busy.lock" true

# An emulated program cannot start itself, so a script starts its worker.
mkdir driver
cp "$CARGO_TARGET_DIR"/aarch64-*/unoptimised/libflipper_standin.so driver/libcuda.so.1
printf '#!/bin/sh\nexec %s "$@"\n' \
  "$(printf '%q ' "${emulator[@]}" -E "LD_LIBRARY_PATH=$work/driver" "$work/aarch64/program")" >start
chmod +x start
bare FLIPPER_WORKER="$work/start" FLIPPER_STANDIN='{"sm": 110}' \
  ./start replicate --only class-joins --backend gpu --out worker
bare python - <<'END'
import json

import flipper

result = flipper.load("worker")
assert json.loads((result.bundle / "plan.json").read_text())["host"]["arch"] == "aarch64"
assert result.json["environment"]["device"]["sm"] == 110
ran = [it for it in result.mutants if it.verdict != "skipped"]
controls = [it for it in ran if it.expect == "effect"]
assert controls and all(it.verdict == "effect" for it in controls), controls
# The stand-in never gives `no-effect`, so look at the evidence.
flips = [it for it in ran if it.expect != "effect"]
assert flips and all(piece["holds"] for it in flips for piece in it["evidence"].values()), flips
END
echo "aarch64: the worker runs mutants on the stand-in, and gathers all of their evidence"
