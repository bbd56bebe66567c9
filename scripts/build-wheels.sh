#!/usr/bin/env bash
# Builds the wheels for glibc 2.28 and later into dist/. zig links them, on any Linux machine.
#
#     scripts/build-wheels.sh [--out DIR] [--profile PROFILE] [x86_64] [aarch64]
#
# It needs Python 3, and Rust with each target's standard library, as from
# `rustup target add aarch64-unknown-linux-gnu`. It installs maturin and zig under target/.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)

out=$repository/dist profile=release machines=()
while (($#)); do
  case $1 in
    --out) out=$(realpath -m "$2") && shift ;;
    --profile) profile=$2 && shift ;;
    x86_64 | aarch64) machines+=("$1") ;;
    *) echo "usage: $0 [--out DIR] [--profile PROFILE] [x86_64] [aarch64]" >&2 && exit 2 ;;
  esac
  shift
done
((${#machines[@]})) || machines=(x86_64 aarch64)
cd "$repository"

for machine in "${machines[@]}"; do
  target=$machine-unknown-linux-gnu
  if [[ ! -d $(rustc --print target-libdir --target "$target") ]]; then
    echo "this Rust cannot build for $machine; run: rustup target add $target" >&2
    exit 1
  fi
done

tools=$repository/target/wheel-tools
[[ -d $tools ]] || python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --disable-pip-version-check maturin==1.17.0 ziglang==0.17.1

for machine in "${machines[@]}"; do
  PATH=$tools/bin:$PATH maturin build --zig --compatibility manylinux_2_28 \
    --target "$machine-unknown-linux-gnu" --profile "$profile" --out "$out"
done
