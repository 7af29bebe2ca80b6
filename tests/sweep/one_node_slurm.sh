#!/usr/bin/env bash
# Usage: one_node_slurm.sh COMMAND [ARG...]
#
# Runs COMMAND on a throw-away SLURM cluster of one node. Jobs in the partition `urgent` preempt those in
# `normal`, the default, and after a warning those in `gentle`. Its two GPUs are empty files.
# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
set -euo pipefail

if [[ ${1:-} != --inside ]]; then
  if ! hash slurmctld slurmd sbatch munged ip unshare; then
    echo "As root: apt-get install slurmctld slurmd slurm-client munge iproute2" >&2
    exit 1
  fi
  home=$(mktemp --directory)
  trap 'rm -rf "$home"' EXIT
  # With a network of its own the cluster meets no real one, and with process ids of its own
  # the kernel ends every daemon and job when COMMAND does.
  # SLURM's time limits run by the clock, so its jobs go before whatever else the machine is doing.
  nice --adjustment=-10 unshare --net --pid --fork --kill-child --mount-proc "$0" --inside "$home" "$@"
  exit
fi

home=$2
shift 2
chmod a+rx "$home" # munged insists
ip link set lo up
ip address add 127.0.1.1/8 dev lo # getaddrinfo ignores a host that has only 127.0.0.1

export SLURM_CONF=$home/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=throwaway
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$home/munge,cred_expire=5
StateSaveLocation=$home
SlurmdSpoolDir=$home
SlurmctldPidFile=$home/controller.pid
SlurmdPidFile=$home/node.pid
SlurmctldLogFile=$home/controller.log
SlurmdLogFile=$home/node.log
MailProg=/bin/true

# Containers have no cgroups to give, and the node claims more than it has.
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
TaskPlugin=task/affinity
GresTypes=gpu

SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=10

NodeName=node NodeHostname=localhost CPUs=2 RealMemory=64000 Gres=gpu:2
PartitionName=normal Nodes=node PriorityTier=1 Default=YES
PartitionName=gentle Nodes=node PriorityTier=1 GraceTime=120
PartitionName=urgent Nodes=node PriorityTier=2
CONF
touch "$home"/gpu{0,1}
echo "Name=gpu File=$home/gpu[0-1]" >"$home/gres.conf"
mkdir "$home/cgroup"
printf '%s\n' CgroupPlugin=cgroup/v1 "CgroupMountpoint=$home/cgroup" >"$home/cgroup.conf"

mungekey --keyfile="$home/key"
munged --force --key-file="$home/key" --socket="$home/munge" \
  --log-file="$home/munge.log" --pid-file="$home/munge.pid" --seed-file="$home/munge.seed"
slurmctld
slurmd -N node

until [[ $(sinfo --noheader --Node --partition=normal --format=%t 2>/dev/null) == idle ]]; do
  if ((SECONDS > 30)); then
    echo "SLURM did not start:" >&2
    tail "$home"/*.log >&2
    exit 1
  fi
  sleep 0.2
done
"$@"
