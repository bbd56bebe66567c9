#!/usr/bin/env bash
# Installs the tools that the checks compare flipper with, and the Python linters. They need no GPU.
# Most are Python wheels, NVIDIA's own among them; micromamba fetches the rest from conda-forge.
# It prints the settings to use them:
#
#     eval "$(scripts/install-tools.sh)"
set -euo pipefail
tools=${FLIPPER_TOOLS:-$(cd "$(dirname "$0")/.." && pwd)/target/tools}
command -v micromamba >/dev/null || { echo "this needs micromamba" >&2; exit 1; }

[[ -d $tools ]] || python3 -m venv "$tools" >&2
"$tools/bin/pip" install --quiet --disable-pip-version-check >&2 \
  nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88 \
  nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 \
  nvidia-cuda-nvdisasm==13.4.92 nvidia-cuda-cuobjdump==13.4.92 nvidia-nvjpeg==13.3.2.43 \
  nvidia-cuda-nvrtc-cu12==12.9.86 ruff==0.17.8 mypy==2.5.0 numpy pandas-stubs tomli-w \
  auditwheel==6.8.2 cargo-zigbuild==0.24.1 ziglang==0.17.1 playwright==1.66.1

from_conda() {
  [[ -s $tools/$1/conda-meta/history ]] ||
    micromamba create --quiet --yes --prefix "$tools/$1" --channel conda-forge "${@:2}" >&2
}
from_conda cuda-12.8 cuda-nvcc-impl=12.8.93 cuda-version=12.8
# A Rust that builds both wheels, and the oldest glibc that they are for.
from_conda cross rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0 \
  sysroot_linux-64=2.28 sysroot_linux-aarch64=2.28
# Real drivers' libraries, whose compilers run with no GPU.
for release in 590.48.01 595.45.04; do
  from_conda "drivers/${release%%.*}" --no-deps "cuda-compat-impl=$release"
done

cuda=$("$tools/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/nvidia/cu13
printf 'export PATH=%q:%q:"$PATH"\n' "$cuda/bin" "$tools/bin"
printf 'export FLIPPER_NVJPEG=%q\n' "$cuda/lib/libnvjpeg.so.13"
printf 'export FLIPPER_OLDER_NVCC=%q\n' "$tools/cuda-12.8/bin/nvcc"
printf 'export FLIPPER_CROSS=%q\n' "$tools/cross"
printf 'export FLIPPER_DRIVERS=%q\n' "$tools/drivers"
