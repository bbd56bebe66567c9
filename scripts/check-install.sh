#!/usr/bin/env bash
# Builds the committed flipper from source in two ways, unoptimised: with pip from a git URL, and with
# cargo from `cargo package`'s archives. Each must run the main job from an empty folder.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Not the repository's: cargo takes what was built there for a git checkout's, however stale.
export CARGO_TARGET_DIR=$work/target

check() {
  mkdir "$work/empty-$1"
  (cd "$work/empty-$1" && "$work/$1/bin/flipper" run builtin:barrier-class --backend model) >"$work/$1.txt"
  grep -q 'the CPU model, with code for sm_120' "$work/$1.txt"
  grep -q '23 reach their sites, 23 with the warp split' "$work/$1.txt"
  echo "installed from $1: ok"
}

git clone --quiet "$repository" "$work/clone"
python3 -m venv "$work/git"
MATURIN_PEP517_ARGS="--profile dev" "$work/git/bin/pip" install --quiet --disable-pip-version-check \
  --no-cache-dir --no-deps "git+file://$work/clone"
check git
(cd "$work/empty-git" && "$work/git/bin/python" -c 'import flipper; assert flipper.command("schema")')

(cd "$work/clone" && cargo package --quiet --workspace --exclude flipper-standin --no-verify)
rm -rf "$work/clone"
patches=()
for archive in "$work"/target/package/*.crate; do
  tar -xzf "$archive" -C "$work"
  folder=$(basename "$archive" .crate)
  if [[ ${folder%-*} == flipper ]]; then
    main=$folder
  else
    patches+=(--config "patch.crates-io.${folder%-*}.path='$work/$folder'")
  fi
done
cargo install --quiet --debug --root "$work/packages" --path "$work/$main" "${patches[@]}"
check packages
