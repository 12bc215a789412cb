# The slurm profile on a one-node cluster from Debian's packages.
source "$(dirname "$0")/guest.sh"

cat >/etc/slurm/slurm.conf <<END
ClusterName=test
SlurmctldHost=node
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup,task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
ReturnToService=2
MessageTimeout=100
MinJobAge=86400
NodeName=node NodeAddr=127.0.0.1 CPUs=2 RealMemory=3500
PartitionName=main Nodes=node Default=YES State=UP
END
printf 'Constrain%s=yes\n' Cores RAMSpace SwapSpace >/etc/slurm/cgroup.conf
# Slurm resolves no name on a machine whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
systemctl start munge slurmctld slurmd
timeout 600 sh -c 'until [ "$(sinfo --noheader --format=%t)" = idle ]; do sleep 2; done'
sinfo --version

options=(--workflow-profile /opt/searchgrade/workflow/profiles/slurm --cores 2 --quiet rules
    --set-resources verify_assets:mem_mb=1500 --slurm-status-command squeue --slurm-init-seconds-before-status-checks 10
    --slurm-no-account --config)
detail() { python -c "import json, sys; print(json.load(open(sys.argv[1]))$2)" "$1/details.json"; }

heading "sparse, for an ordinary user: the job's limit stands in"
as_user -- "${searchgrade[@]}" run reward_sparse "${options[@]}" submission=starter \
    'sparse={"documents": 400, "queries": 12, "public_queries": 6, "rounds": 1, "memory_bytes": "1 GiB"}'
detail /home/user/results/sparse/demo/starter "['limits']['run']" | tee /tmp/limits
grep -q "'memory_bytes': 1073741824, 'memory_limited_by': 'slurm'" /tmp/limits
[ "$(detail /home/user/results/sparse/demo/starter "['status']")" = scored ]

heading "the three timed jobs had the node to themselves"
[ "$(scontrol show job | grep -c OverSubscribe=NO)" = 3 ]

heading "dense, for an ordinary user: the node has no cgroup to give"
as_user -- "${searchgrade[@]}" run reward_dense "${options[@]}" submission=exact "$dense" | tee /tmp/dense || true
grep -q "needs a memory cgroup of its own" /tmp/dense
[ ! -e /home/user/results/dense/demo/exact/reward.json ]

heading "dense, with a cgroup that an administrator prepared"
echo "+memory +pids" >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/graders
cd /root
HOME=/root "${searchgrade[@]}" run reward_dense "${options[@]}" submission=exact "$dense" cgroup_parent=/sys/fs/cgroup/graders
grep -qx '{"reward": 1.0}' results/dense/demo/exact/reward.json
echo "ALL PASSED"
