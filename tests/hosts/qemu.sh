#!/usr/bin/env bash
# Boots Debian 12 with systemd and cgroup v2 under QEMU, and runs one of the scripts beside this one in it:
#
#     sudo tests/hosts/qemu.sh cgroups    the limit tests, as root and as ordinary users
#     sudo tests/hosts/qemu.sh slurm      the workflow on a one-node Slurm, with its folders on NFSv4. Tasks may follow.
#
# It needs an x86-64 host with a .venv (make setup) whose Python has a folder of its own, as conda's has,
# and: apt-get install mmdebstrap qemu-system-x86
set -euo pipefail

suite=${1:?name a suite: cgroups or slurm}
project=$(cd "$(dirname "$0")/../.." && pwd)
work=${WORK:-/var/tmp/searchgrade-vm}
root=$work/$suite
python=$project/.venv/bin/python
packages=lib/python$(cat "$project/.python-version")/site-packages

if [ ! -e "$work/ready" ]; then
    rm -rf "$work/debian"
    mkdir -p "$work"
    mmdebstrap --variant=minbase bookworm "$work/debian" --include=linux-image-cloud-amd64,systemd-sysv,udev \
        --include=dbus-user-session,libpam-systemd,bubblewrap,libseccomp2,libstdc++6,iproute2 \
        --include=slurmctld,slurmd,slurm-client,nfs-kernel-server,netbase
    chroot "$work/debian" useradd --create-home user
    chroot "$work/debian" systemctl disable slurmctld slurmd nfs-server
    echo node >"$work/debian/etc/hostname"
    echo "127.0.0.1 localhost node" >"$work/debian/etc/hosts"
    echo "/dev/vda / ext4 rw 0 0" >"$work/debian/etc/fstab"
    touch "$work/ready"
fi

# add_environment NAME [tar's options]: our Python and packages at /opt/NAME, less what is excluded.
add_environment() {
    chroot "$root" /opt/python/bin/python3 -m venv --without-pip "/opt/$1"
    tar -C "$project/.venv/$packages" --anchored --exclude=./{\*.pth,triton\*,mypy\*,selenium\*} "${@:2}" -cf - . |
        tar -C "$root/opt/$1/$packages" -xf -
}

rm -rf "$root"
cp -a "$work/debian" "$root"
cp -a "$("$python" -c 'import sys; print(sys.base_prefix)')/." "$root/opt/python"
add_environment venv --exclude=./{torch,transformers,nvidia,cuda,sympy,sklearn,onnx}\*
echo /opt/searchgrade/src >"$root/opt/venv/$packages/searchgrade.pth"
mkdir "$root/opt/searchgrade"
tar -C "$project" -cf - assets.lock config pyproject.toml src submissions tests workflow |
    tar -C "$root/opt/searchgrade" -xf -
if [ "$suite" = slurm ]; then
    add_environment encoders --exclude=./{pyarrow,pandas,faiss,sklearn,scipy,snakemake,datasets,accelerate,peft}\*
    PYTHONPATH=$project/tests "$python" "$project/tests/hosts/alignment_data.py" "$root/opt/alignment"
fi
rm -f "$root.disk"
mkfs.ext4 -q -d "$root" "$root.disk" 14G

timeout 3h qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 8G -nographic -no-reboot -nic none \
    -drive "file=$root.disk,format=raw,if=virtio,cache=unsafe" \
    -kernel "$root"/boot/vmlinuz-* -initrd "$root"/boot/initrd.img-* \
    -append "root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.default_standard_output=journal+console \
             systemd.default_timeout_start_sec=infinity systemd.run=\"/bin/bash /opt/searchgrade/tests/hosts/$suite.sh ${*:2}\" \
             systemd.run_success_action=poweroff-force systemd.run_failure_action=poweroff-force" \
    </dev/null | tee "$work/$suite.log"
rm -r "$root.disk" "$root"
grep -q "ALL PASSED" "$work/$suite.log"
