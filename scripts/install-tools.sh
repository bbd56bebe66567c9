#!/usr/bin/env bash
# Installs the tools that the checks compare flipper with, from NVIDIA's own Python wheels, and
# the Python linters. They need no GPU. It prints the settings to use them:
#
#     eval "$(scripts/install-tools.sh)"
set -euo pipefail
tools=${FLIPPER_TOOLS:-$(cd "$(dirname "$0")/.." && pwd)/target/tools}

[[ -d $tools ]] || python3 -m venv "$tools" >&2
"$tools/bin/pip" install --quiet --disable-pip-version-check >&2 \
  nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88 \
  nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 \
  nvidia-cuda-nvdisasm==13.4.92 nvidia-cuda-cuobjdump==13.4.92 nvidia-nvjpeg==13.3.2.43 \
  nvidia-cuda-nvrtc-cu12==12.9.86 ruff==0.17.8 mypy==2.5.0 numpy

cuda=$("$tools/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/nvidia/cu13
printf 'export PATH=%q:%q:"$PATH"\n' "$cuda/bin" "$tools/bin"
printf 'export FLIPPER_NVJPEG=%q\n' "$cuda/lib/libnvjpeg.so.13"
