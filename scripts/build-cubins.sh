#!/usr/bin/env bash
# Rebuilds cubins/ byte for byte, with its manifest. Needs nvcc 13.0.88 on PATH, nvcc 12.8.93 as
# FLIPPER_OLDER_NVCC and, for sm_61, the wheel of NVRTC 12.9.86 (scripts/install-tools.sh).
# With --check it writes nothing, and fails if the result differs from what is committed.
set -euo pipefail
cd "$(dirname "$0")/../cubins"

toolkit=13.0.88
flags=(-std=c++17 -cubin)
patchable="75 80 90 100 103 110 120 121"
declare -A targets=(
  [barriers]=$patchable
  [costs]="61 $patchable"
  [flips]=$patchable
  [meanings]=$patchable
  [questions]=$patchable
  [support]="61 75 80 90 100 110 120"
)
# For drivers before 580, in each folder's 12.8/. Every driver from 570 on can compile its PTX.
older_toolkit=12.8.93
older_targets="75 80 90 100 120"
older_nvcc=${FLIPPER_OLDER_NVCC:?must name nvcc $older_toolkit}

nvcc --version | grep -qF "V$toolkit" || { echo "nvcc $toolkit is not on PATH" >&2; exit 1; }
"$older_nvcc" --version | grep -qF "V$older_toolkit" || { echo "$older_nvcc is not $older_toolkit" >&2; exit 1; }
built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT

for name in "${!targets[@]}"; do
  mkdir -p "$built/$name/12.8"
  cp "$name/$name.cu" "$built/$name/"
  for sm in ${targets[$name]}; do
    cubin=$built/$name/sm_$sm.cubin
    if ((sm < 75)); then
      ../scripts/nvrtc_cubin.py "$name/$name.cu" "$cubin" -std=c++17 -arch="sm_$sm"
    else
      nvcc "${flags[@]}" -arch="sm_$sm" -o "$cubin" "$name/$name.cu"
    fi
  done
  # It would put a hash of the source's full path in some symbols.
  older=("$older_nvcc" "-Xcudafe=--orig_src_path_name=$name.cu")
  for sm in $older_targets; do
    "${older[@]}" "${flags[@]}" -arch="sm_$sm" -o "$built/$name/12.8/sm_$sm.cubin" "$name/$name.cu"
  done
  if [[ $name != support ]]; then
    "${older[@]}" -std=c++17 -ptx -arch=compute_75 -o "$built/$name/12.8/compute_75.ptx" "$name/$name.cu"
  fi
done
mkdir "$built/ptx"
for name in barriers flips; do nvcc -std=c++17 -ptx -arch=compute_75 -o "$built/ptx/$name.ptx" "$name/$name.cu"; done
(
  cd "$built"
  echo "# nvcc $toolkit ${flags[*]} -arch=sm_NN; nvcc $older_toolkit for 12.8/; NVRTC 12.9.86 for sm_61. Verify with: sha256sum -c MANIFEST"
  find . -name '*.cu' -o -name '*.cubin' -o -name '*.ptx' | cut -c3- | LC_ALL=C sort | xargs sha256sum
) >"$built/MANIFEST"

if [[ ${1-} == --check ]]; then
  diff -r "$built" .
else
  cp -r "$built/." .
fi
