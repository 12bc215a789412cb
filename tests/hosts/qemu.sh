#!/usr/bin/env bash
# Boots Debian 12 with systemd and cgroup v2 under QEMU, and runs one of the scripts beside this one in it:
#
#     sudo tests/hosts/qemu.sh cgroups    the limit tests, as root and as ordinary users
#     sudo tests/hosts/qemu.sh slurm      the workflow on a one-node Slurm
#
# It needs an x86-64 host with a Python 3.11 .venv (make setup), and: apt-get install mmdebstrap qemu-system-x86
set -euo pipefail

suite=${1:?name a suite: cgroups or slurm}
project=$(cd "$(dirname "$0")/../.." && pwd)
work=${WORK:-/var/tmp/searchgrade-vm}
root=$work/root
packages=opt/venv/lib/python3.11/site-packages

if [ ! -e "$work/ready" ]; then
    rm -rf "$root"
    mkdir -p "$work"
    mmdebstrap --variant=minbase bookworm "$root" --include=linux-image-cloud-amd64,systemd-sysv,udev \
        --include=dbus-user-session,libpam-systemd,bubblewrap,libseccomp2,python3-venv,iproute2,slurmctld,slurmd,slurm-client
    chroot "$root" useradd --create-home user
    chroot "$root" python3 -m venv --without-pip /opt/venv
    chroot "$root" systemctl disable slurmctld slurmd
    tar -C "$project/.venv/lib/python3.11/site-packages" --exclude={torch,transformers,nvidia,triton,sympy,mypy,selenium}\* \
        --exclude=\*.pth -cf - . | tar -C "$root/$packages" -xf -
    echo /opt/searchgrade/src >"$root/$packages/searchgrade.pth"
    echo node >"$root/etc/hostname"
    echo "127.0.0.1 localhost node" >"$root/etc/hosts"
    echo "/dev/vda / ext4 rw 0 0" >"$root/etc/fstab"
    touch "$work/ready"
fi

rm -rf "$root/opt/searchgrade"
mkdir "$root/opt/searchgrade"
tar -C "$project" -cf - assets.lock config pyproject.toml src submissions tests workflow |
    tar -C "$root/opt/searchgrade" -xf -
rm -f "$work/disk"
mkfs.ext4 -q -d "$root" "$work/disk" 6G

timeout 3h qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 4G -nographic -no-reboot -nic none \
    -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" \
    -kernel "$root"/boot/vmlinuz-* -initrd "$root"/boot/initrd.img-* \
    -append "root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.default_standard_output=journal+console \
             systemd.default_timeout_start_sec=infinity systemd.run=\"/bin/bash /opt/searchgrade/tests/hosts/$suite.sh\" \
             systemd.run_success_action=poweroff-force systemd.run_failure_action=poweroff-force" \
    </dev/null | tee "$work/$suite.log"
rm "$work/disk"
grep -q "ALL PASSED" "$work/$suite.log"
