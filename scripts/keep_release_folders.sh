#!/bin/bash
# Has a release write one folder of each kind on its stand-in driver, and packs them as a fixture
# with what its own `report --json` said of each. It needs cc and ptxas.
#
#   scripts/keep_release_folders.sh SOURCE_OF_THAT_RELEASE FOLDER_WITH_ITS_BINARIES
set -u
source=$(realpath "$1") binaries=$(realpath "$2")
fixtures=$(realpath "$(dirname "$0")/../crates/flipper/tests/fixtures")
release=$("$binaries/flipper" --version | cut -d' ' -f2)
lab=$(mktemp -d /tmp/lab.XXXX) && trap 'rm -r "$lab"' EXIT && cd "$lab" || exit

mkdir driver kept
cp "$binaries/libflipper_standin.so" driver/libcuda.so
ln -s libcuda.so driver/libcuda.so.1
ln -s libcuda.so driver/libcupti.so.13
cp "$source/experiments/reference/sm_90.cubin" .
cat > exp.toml <<'END'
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
name = "class"
select = { at = [0x280] }
flip = [73]
[[mutation]]
name = "output"
select = { at = [0x340] }
flip = [33]
END
export LD_LIBRARY_PATH=$lab/driver FLIPPER_SYSROOT=$lab/root

# keep NAME STAND_IN_SCRIPT COMMAND...: a release that lacks the command keeps nothing.
keep() {
  local name=$1 script=$2 command=$3 && shift 3
  FLIPPER_STANDIN=$script "$binaries/flipper" "$command" --out "kept/$name" "$@" > /dev/null
  test -d "kept/$name" && "$binaries/flipper" report "kept/$name" --json > "kept/$name.json"
}
compiled="{\"compiled\": \"$source/cubins/barriers/sm_120.cubin\"}"
keep run '{}' run exp.toml
keep shard '{}' run exp.toml --shard 0/1
keep audit "$compiled" audit exp.toml
keep later-audit '{"ptxas": true, "miscompiles": ["popc.b32", "clz.b32"]}' \
  audit exp.toml --programs 2 --baseline kept/audit
keep comparison '{}' compare kept/audit kept/audit
keep replication '{"sm": 120}' replicate --only class-breaks
keep searched-replication '{"sm": 120, "ptxas": true, "meaning": "no-wait"}' \
  replicate --only class-breaks --programs 8
keep search '{}' search --backend model --meaning no-wait
keep pool '{}' pool kept/searched-replication kept/audit kept/search
if cp "$source/crates/flipper/tests/fixtures/capture/sm_90.cubin" kernels.cubin; then
  cc "$source/crates/flipper/tests/run/capture/program.c" -o program -Ldriver -lcuda
  keep capture '{"reaches_all": true}' capture -- ./program kernels.cubin table diverge
  keep captured-run '{"reaches_all": true}' run kept/capture --screen
fi

# Every later release draws these again.
find kept \( -name report.html -o -name samples.csv -o -name plots -o -name figures -o -name paper \) \
  -prune -exec rm -r {} +
tar -C kept --owner=0 --group=0 --sort=name -cJf "$fixtures/release-$release.tar.xz" .
ls kept
