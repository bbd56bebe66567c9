#!/usr/bin/env bash
# Installs the committed flipper in two ways, from a git URL and from `cargo package`'s archives,
# and checks that each runs its built-in experiment from an empty folder.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Not the repository's: cargo takes what was built there for a git checkout's, however stale.
export CARGO_TARGET_DIR=$work/target

check() {
  mkdir "$work/empty-$1"
  (cd "$work/empty-$1" && "$work/$1/bin/flipper" run builtin:barrier-class --backend model) >"$work/$1.txt"
  grep -q 'for sm_120, on the CPU model' "$work/$1.txt"
  grep -q '15 reach their sites, 15 with the warp split' "$work/$1.txt"
  echo "installed from $1: ok"
}

git clone --quiet "$repository" "$work/clone"
cargo install --quiet --locked --root "$work/git" --git "file://$work/clone" flipper
check git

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
cargo install --quiet --root "$work/packages" --path "$work/$main" "${patches[@]}"
check packages
