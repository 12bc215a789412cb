# What the suites share. They run as root in the virtual machine that qemu.sh starts.
set -eu
exec >/dev/console 2>&1
export PATH=/opt/venv/bin:$PATH
systemctl start dbus systemd-logind systemd-user-sessions

searchgrade=(/opt/venv/bin/python -c "from searchgrade.cli import main; main()")
# Emulation is slow, so the data is tiny and the clock lenient.
dense='dense={"documents": 300, "dimension": 8, "queries": 2, "rounds": 1, "timeout_seconds": 120, "full_credit_p95_seconds": 120}'

heading() { printf '\n=== %s\n' "$*"; }

# as_user [systemd-run's options] -- command
as_user() { systemd-run --quiet --wait --pipe --uid=user --working-directory=/home/user -E EXPECT_CGROUP=2 -E PATH "$@" 2>&1 </dev/null | cat; return "${PIPESTATUS[0]}"; }
