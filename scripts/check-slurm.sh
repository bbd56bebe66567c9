#!/usr/bin/env bash
# Starts a one-node Slurm, runs a campaign on the model as a job array, and checks that the merged
# shards equal an uninterrupted run. Usage: check-slurm.sh FLIPPER
#
# It needs root, and Debian's slurm-wlm, munge and iproute2. The cluster lives in namespaces of its
# own, with only a loopback interface, and ends with the script.
set -euo pipefail
if [[ ${1-} != --inside ]]; then
  exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" --inside "$(realpath "${1:?usage: check-slurm.sh FLIPPER}")"
fi
export FLIPPER=$2
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"

hostname localhost
ip link set lo up
# Slurm resolves names only where there is some address besides 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

export SLURM_CONF=$work/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=flipper
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=localhost Default=YES
CONF
mkdir state spool
mungekey --keyfile munge.key
munged --force --key-file munge.key --socket "$work/munge.socket" --pid-file munge.pid \
  --log-file munge.log --seed-file munge.seed
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &

experiments=(builtin:barrier-class "$repository"/experiments/reference/*.toml --backend model --arch sm_90)
timeout 300 sbatch --wait --array=0-3 "$repository/scripts/slurm-array.sh" shards "${experiments[@]}" ||
  { cat ./*.log slurm-*.out >&2; exit 1; }
"$FLIPPER" merge shards/* --out merged >/dev/null
"$FLIPPER" run "${experiments[@]}" --out whole >/dev/null
cmp merged/verdicts.json whole/verdicts.json
diff -r merged/images whole/images
echo "4 Slurm tasks, merged, equal the uninterrupted run"
