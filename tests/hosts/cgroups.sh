# The limit tests on cgroup v2, for each way in which a host gives out cgroups.
source "$(dirname "$0")/guest.sh"

pytest=(/opt/venv/bin/python -m pytest -q --tb=short -p no:cacheprovider)
tests=/opt/searchgrade/tests
login=(-p PAMName=login)

# With swap on, a limit that let memory spill over would not kill.
dd if=/dev/zero of=/swap bs=1M count=512 status=none && chmod 600 /swap && mkswap -q /swap && swapon /swap
uname -r

heading "an ordinary user without delegation is told the fix"
as_user -- "${searchgrade[@]}" doctor | tee /tmp/doctor || true
grep -q "No cgroup is delegated" /tmp/doctor

heading "root"
EXPECT_CGROUP=2 "${pytest[@]}" $tests/test_sandbox.py

heading "an ordinary user with a delegated subtree, and no session"
as_user -p Delegate=yes -- "${pytest[@]}" $tests/test_sandbox.py

heading "an ordinary user who has logged in"
as_user "${login[@]}" -- "${searchgrade[@]}" doctor
as_user "${login[@]}" -- "${pytest[@]}" $tests/test_sandbox.py
as_user "${login[@]}" -- "${pytest[@]}" $tests/test_dense.py -k "restart or mess or explained or unreadable"

heading "the workflow, for an ordinary user who has logged in"
as_user "${login[@]}" -- "${searchgrade[@]}" run reward_dense --quiet all --config submission=exact "$dense"
grep -qx '{"reward": 1.0}' /home/user/results/dense/demo/exact/reward.json

heading "what is left"
sleep 5
if find /sys/fs/cgroup /tmp /dev/shm -name 'searchgrade-[bcs]*' | grep .; then exit 1; fi
echo "ALL PASSED"
