# The slurm profile on a one-node cluster from Debian's packages, for an ordinary user whose home is on NFSv4.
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
NodeName=node NodeAddr=127.0.0.1 CPUs=2 RealMemory=7500
PartitionName=main Nodes=node Default=YES State=UP
END
printf 'Constrain%s=yes\n' Cores RAMSpace SwapSpace >/etc/slurm/cgroup.conf
# Slurm resolves no name on a machine whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
systemctl start munge slurmctld slurmd
timeout 600 sh -c 'until [ "$(sinfo --noheader --format=%t)" = idle ]; do sleep 2; done'
sinfo --version

mkdir -p /srv/home
chown user: /srv/home
echo "/srv/home 127.0.0.0/8(rw,fsid=0,no_subtree_check)" >/etc/exports
printf '[nfsd]\ngrace-time=10\nlease-time=10\n' >/etc/nfs.conf
systemctl start nfs-server
mount -t nfs4 127.0.0.1:/ /home/user
findmnt --noheadings --output FSTYPE /home/user | grep -x nfs4

options=(--workflow-profile /opt/searchgrade/workflow/profiles/slurm --cores 2 --quiet rules
    --set-resources verify_assets:mem_mb=1500 --slurm-status-command squeue --slurm-init-seconds-before-status-checks 10
    --slurm-no-account --config)
# expect RESULT CONDITION: the result's details are `d`.
expect() {
    python -c "import json, sys; d = json.load(open(sys.argv[1])); print(d['reward'], d['limits']); assert $2" \
        "/srv/home/results/$1/details.json"
}
by_slurm="d['limits']['build']['memory_limited_by'] == 'slurm'"

try_doctor() {
    heading "doctor tells the truth, outside a job and in one"
    if as_user -- "${searchgrade[@]}" doctor; then exit 1; fi
    as_user -- srun --mem=1G "${searchgrade[@]}" doctor | tee /tmp/doctor
    grep -q "v2, in a Slurm job step" /tmp/doctor
}

try_dense() {
    heading "dense earns a reward, and running out of memory is a 0"
    python -c "
import sys, pathlib; sys.path.append('/opt/searchgrade/tests'); from harness import write_submission
write_submission(pathlib.Path('/opt/hungry'), build='head -c 999999999 /dev/zero >/dev/shm/file')"
    as_user -- "${searchgrade[@]}" run reward_dense "${options[@]}" 'submission=[exact,/opt/hungry]' "$dense"
    expect dense/demo/exact "d['reward'] == 1 and d['limits']['run']['memory_bytes'] == 512 << 20 and $by_slurm"
    expect dense/demo/hungry "(d['reward'], d['reason']) == (0, 'out_of_memory') and $by_slurm"

    heading "the timed jobs had the node to themselves"
    [ "$(scontrol show job | grep -c OverSubscribe=NO)" = 4 ]
}

try_sparse() {
    heading "sparse earns a reward"
    as_user -- "${searchgrade[@]}" run reward_sparse "${options[@]}" submission=starter 'sparse={"documents": 400, "queries": 12,
        "public_queries": 6, "rounds": 1, "memory_bytes": "1 GiB", "zero_credit_speedup": 0, "disturbance": "keep"}'
    expect sparse/demo/starter "d['reward'] > 0 and $by_slurm"
}

try_alignment() {
    heading "alignment is fetched, and then earns a reward without the hub"
    alignment=(submission=/opt/alignment/app dataset=official assets_lock=/opt/alignment/assets.lock python=/opt/encoders/bin/python
        'alignment={"gpu": null, "max_seconds": 600, "rounds": 1, "memory_bytes": "2 GiB", "disturbance": "keep",
        "backbone": {"model": "/opt/alignment/backbone", "pooling": "mean", "prompt": "Find it.\nQuery:"}}')
    python -m http.server --bind 127.0.0.1 --directory /opt/alignment/hub 8000 &
    as_user -E HF_ENDPOINT=http://127.0.0.1:8000 -- "${searchgrade[@]}" run fetch "${options[@]}" task=alignment "${alignment[@]}"
    kill $!
    as_user -- "${searchgrade[@]}" run reward_alignment "${options[@]}" "${alignment[@]}"
    expect alignment/official/app "d['reward'] == 1 and $by_slurm"
}

for part in ${*:-doctor dense sparse alignment}; do "try_$part"; done
echo "ALL PASSED"
