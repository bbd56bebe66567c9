#!/usr/bin/env bash
# Checks that the program compiles from `cargo package`'s archives alone, so that they hold every
# kernel and experiment that it embeds.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git clone --quiet "$repository" "$work/clone"
(cd "$work/clone" &&
  cargo package --quiet --workspace --exclude flipper-standin --no-verify --target-dir "$work/target")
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
# The libraries that they depend on were checked there already.
cargo check --quiet --manifest-path "$work/$main/Cargo.toml" --target-dir "$repository/target" "${patches[@]}"
echo "the packages compile"
