#!/usr/bin/env bash
# Runs one shard of a campaign for each task of a Slurm job array:
#
#     sbatch --array=0-15 --gpus=1 --requeue scripts/slurm-array.sh shards exp.toml [flags of run]
#     flipper merge shards/* --out campaign
#
# A task that is requeued, or submitted again, goes on where it stopped. To submit only some
# tasks, set SHARDS to the size of the whole array.
set -uo pipefail
folder=${1:?usage: slurm-array.sh FOLDER EXP.toml... [flags of flipper run]}
shift
shard=${SLURM_ARRAY_TASK_ID:?submit it with sbatch --array=0-N}

# A node whose GPU is missing must fail, and not fall back to the model.
backend=(--backend gpu)
[[ " $* " == *" --backend"* ]] && backend=()

"${FLIPPER:-flipper}" run "$@" "${backend[@]}" --shard "$shard/${SHARDS:-$SLURM_ARRAY_TASK_COUNT}" \
  --out "$folder/$shard" --resume
status=$?

# 3, 4 and 5 are findings, which `flipper merge` reports. Running the shard again would not change them.
((status >= 3 && status <= 5)) && exit 0
exit "$status"
