"""The kernel's limits and the clock, with real processes. tests/hosts/qemu.sh runs these on cgroup v2 too."""

import os
import socket
import time
from pathlib import Path

import pytest
from harness import MIB, PATIENCE, box, python, sh

from searchgrade.errors import GradingError
from searchgrade.sandbox import hierarchy, pagecache
from searchgrade.sandbox.interpreter import describe
from searchgrade.sandbox.logs import KEPT_BYTES
from searchgrade.sandbox.spec import INBOX, Ending, Policy, Unenforceable
from searchgrade.sandbox.temporary_folders import PREFIX
from searchgrade.store.locks import is_locked


def test_limits_are_read_back_from_the_kernel():
    with box() as sandbox:
        assert sandbox.limits["memory_bytes"] == 96 * MIB
        assert sandbox.limits["max_processes"] == 32
        assert sandbox.limits["tmpfs_bytes"] == {"/task/index": 4 * MIB}
        assert len(sandbox.limits["cpus"]) == 1
        has_v1 = any(
            "memory" in line.split(":")[1] for line in Path("/proc/self/cgroup").read_text().splitlines()
        )
        assert sandbox.limits["cgroup_version"] == int(os.environ.get("EXPECT_CGROUP", 1 if has_v1 else 2))


@pytest.mark.parametrize(
    "script",
    [
        "python -S -c 'b\"x\" * (128 << 20)'",
        "setsid python -S -c 'b\"x\" * (128 << 20)' & wait; true",
        "head -c 134217728 /dev/zero > /dev/shm/file",
    ],
)
def test_memory_is_limited(script):
    with box() as sandbox:
        assert sh(sandbox, script).ending is Ending.OUT_OF_MEMORY


def test_a_kill_that_is_not_for_memory_is_not_taken_for_one():
    with box() as sandbox:
        call = sh(sandbox, "kill -9 $$")
        assert (call.ending, call.exit_code) == (Ending.EXITED, -9)


def test_a_file_larger_than_memory_can_be_streamed_and_mapped(tmp_path):
    large = tmp_path / "large"
    with large.open("wb") as file:
        for _ in range(200):
            file.write(b"\1" * MIB)
    pagecache.drop(large)
    code = "import mmap; f = open('/task/large', 'rb'); print(sum(mmap.mmap(f.fileno(), 0, prot=1)[::4096]))"
    with box(read_only={"/task/large": large}) as sandbox:
        assert sh(sandbox, "cat /task/large > /dev/null").succeeded
        assert int(python(sandbox, code).stdout) == 200 * MIB // 4096


def test_the_index_meets_enospc():
    with box() as sandbox:
        assert b"No space left" in sh(sandbox, "head -c 5000000 /dev/zero > /task/index/file").stderr


def test_the_cpu_mask_cannot_be_widened_even_by_a_forked_worker():
    code = "import os; os.fork(); os.sched_setaffinity(0, range(256)); os.write(1, b'%d' % len(os.sched_getaffinity(0)))"
    with box() as sandbox:
        assert sh(sandbox, f'python -S -c "{code}" | cat').stdout == b"11"


def test_forks_stop_at_the_limit_and_all_end_with_the_sandbox():
    code = (
        "import os, time\nn = 0\ntry:\n while os.fork(): n += 1\n time.sleep(999)\nexcept OSError: print(n)"
    )
    with box() as sandbox:
        assert 20 < int(python(sandbox, code).stdout) < 32
        cgroup = sandbox._enclosure.own_cgroup.folders["memory"]
        pids = (cgroup / "cgroup.procs").read_text().split()
    assert not cgroup.exists()
    assert not [pid for pid in pids if Path(f"/proc/{pid}/exe").exists()]


def test_endless_logs_are_stopped_and_kept_short():
    with box() as sandbox:
        call = sh(sandbox, "echo first; yes")
        assert call.ending is Ending.LOG_LIMIT
        assert call.stdout.startswith(b"first") and len(call.stdout) < 2 * KEPT_BYTES + 100


def test_the_user_has_no_privilege():
    with box() as sandbox:
        assert sh(sandbox, "id -u").stdout == b"65534\n"
        assert sh(sandbox, "grep CapEff /proc/self/status").stdout.split()[1] == b"0" * 16
        assert not sh(sandbox, "unshare --user true").succeeded
        assert not sh(sandbox, "chmod 666 /dev/null").succeeded
        assert sh(sandbox, "echo a > /dev/stderr").stderr == b"a\n"


@pytest.mark.parametrize(
    "path", ["/file", "/tmp/file", "/dev/file", "/usr/file", "/task/file", f"{INBOX}/file", "/app/file"]
)
def test_only_the_named_places_are_writable(path, tmp_path):
    tmp_path.chmod(0o777)
    with box(read_only={"/app": tmp_path}) as sandbox:
        assert b"Read-only" in sh(sandbox, f"touch {path}").stderr


def test_the_hosts_loopback_is_out_of_reach():
    with socket.create_server(("127.0.0.1", 0)) as listener, box() as sandbox:
        call = python(sandbox, f"import socket; socket.create_connection({listener.getsockname()!r}, 5)")
        assert b"ConnectionRefusedError" in call.stderr


def test_nothing_of_the_graders_environment_or_files_is_seen(monkeypatch, tmp_path):
    monkeypatch.setenv("A_SECRET", "swordfish")
    with box() as sandbox:
        assert b"swordfish" not in sh(sandbox, "env; cat /proc/*/environ /proc/*/cmdline").stdout
        for path in (tmp_path, __file__, "/etc/shadow", "/sys/fs/cgroup"):
            assert not sh(sandbox, f"test -e '{path}'").succeeded
        assert sh(sandbox, "ls /proc/self/fd").stdout.split() == [b"0", b"1", b"2", b"3"]


def test_a_private_folder_beneath_a_mounted_one_is_covered():
    with box(Policy(describe(), private=(Path("/usr/share"),))) as sandbox:
        assert sh(sandbox, "ls -A /usr/share").stdout == b""


def test_shared_memory_and_keyrings_do_not_reach_the_next_sandbox():
    from searchgrade.sandbox.syscalls import number

    with box() as sandbox:
        assert sh(sandbox, "echo a > /dev/shm/state && ipcmk -M 4096").succeeded
        add_key = f"import ctypes; print(ctypes.CDLL(None).syscall({number('add_key')}, b'user', b'k', b'v', 1, -4))"
        assert python(sandbox, add_key).stdout == b"-1\n"
    with box() as sandbox:
        assert sh(sandbox, "ls /dev/shm; tail -n +2 /proc/sysvipc/shm").stdout == b""


def test_the_launcher_cannot_be_signalled_or_read():
    with box() as sandbox:
        sh(
            sandbox,
            "for s in KILL STOP INT TERM SEGV CHLD; do kill -s $s 1; done; prlimit --pid 1 --nofile=0; "
            "kill -9 -1",
        )
        assert not sh(sandbox, "ls /proc/1/fd").succeeded
        assert sh(sandbox, "echo alive").stdout == b"alive\n"


def test_every_name_of_python_is_the_configured_interpreter():
    with box() as sandbox:
        for name in ("python", "python3", "/opt/conda/bin/python"):
            assert sh(sandbox, f"{name} -c 'import orjson'").succeeded


def test_a_timeout_kills_the_client_and_spares_its_service():
    service = "mkfifo /task/index/ready; setsid sh -c 'echo > /task/index/ready; exec sleep 999' & echo $! > /task/index/pid"
    with box() as sandbox:
        call = sh(sandbox, f"{service}; read _ < /task/index/ready; sleep 999", timeout=2)
        assert call.ending is Ending.TIMEOUT and call.seconds >= 2
        assert sh(sandbox, "kill -0 $(cat /task/index/pid)").succeeded


def test_the_clock_stops_at_exit_though_a_child_holds_stdout():
    with box() as sandbox:
        call = sh(sandbox, "sleep 999 & true", timeout=60)
        assert call.succeeded and call.left_processes


@pytest.mark.alone
def test_the_clock_does_not_poll():
    """A wait that polls with growing sleeps reads 35 ms as 63, on every try."""
    with box() as sandbox:
        launch = min(sandbox.call(["sleep", "0"], PATIENCE).seconds for _ in range(20))
        slept = min(sandbox.call(["sleep", "0.035"], PATIENCE).seconds for _ in range(20))
    assert 0.035 <= slept < 0.055 + 2 * launch


def test_the_inbox_fills_only_once_the_clock_runs():
    watcher = (
        f"import os, time\nprint(flush=True)\nwhile not os.listdir({INBOX!r}): pass\n"
        "open('/task/index/seen', 'w').write(str(time.monotonic()))"
    )
    exits = []
    with box() as sandbox:
        sh(sandbox, f'{{ setsid python -S -c "{watcher}" & }} | head -n 1')
        wait = "until [ -s /task/index/seen ]; do sleep 0.01; done; cat /task/index/seen"
        call = sh(
            sandbox,
            wait,
            inbox=("q", {"file": b"query"}),
            at_exit=lambda: exits.append(time.monotonic()),
            time_at_exit=True,
        )
        assert float(call.stdout) >= exits[0] - call.seconds
        assert sh(sandbox, f"ls {INBOX}").stdout == b""


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        (
            'cd "$(dirname "$(echo /usr/bin | tr a a | sed s/a/a/)")" && python -S -c pass; exec python -S -c pass',
            Ending.EXITED,
        ),
        ("python -S -c 'import os; os.fork() and os.wait()'", Ending.WORKER_PROCESS),
        (
            "python -S -c 'import os, time; pid = os.fork() or time.sleep(99); os.kill(pid, 9); os.wait()'",
            Ending.WORKER_PROCESS,
        ),
        ("python -S -c 'print()' | python -S -c 'input()' & sleep 99", Ending.WORKER_PROCESS),
    ],
)
def test_one_process_behind_a_thin_launcher(script, ending):
    with box(single_process=True) as sandbox:
        assert sh(sandbox, script).ending is ending


def test_a_thread_is_refused():
    with box(single_process=True) as sandbox:
        call = python(sandbox, "import threading; threading.Thread().start()")
        assert call.refused_thread and b"can't start new thread" in call.stderr


def test_a_cgroup_that_cannot_be_had_is_an_error_with_a_fix(tmp_path):
    with pytest.raises(Unenforceable, match="Fix: "), box(Policy(describe(), cgroup_parent=tmp_path)):
        pass


def test_a_sandbox_that_cannot_run_python_is_our_error():
    with pytest.raises(GradingError, match="Python does not run"), box(environment={"PATH": "/nowhere"}):
        pass


def test_a_smaller_host_limits_to_what_it_has_and_is_no_escape_from_that_limit(monkeypatch):
    monkeypatch.setattr("searchgrade.sandbox.host.memory_bytes", lambda: 100 * MIB)
    with box(memory_bytes=512 * MIB) as sandbox:
        assert sandbox.limits["memory_bytes"] == 90 * MIB
        assert python(sandbox, "b'x' * (128 << 20)").ending is Ending.OUT_OF_MEMORY


def test_the_pages_that_a_sandbox_loaded_can_leave_with_it(tmp_path):
    (file := tmp_path / "file").write_bytes(b"\1" * 8 * MIB)
    if pagecache.stays_cached_bytes(file):
        pytest.skip("the temporary folder is in memory")
    for evicts, left_bytes in ((True, 0), (False, 8 * MIB), (True, 8 * MIB)):
        with box(read_only={"/task/file": file}, evicts_loaded_pages=evicts) as sandbox:
            assert sh(sandbox, "cat /task/file > /dev/null").succeeded
        assert pagecache.cached_bytes(file) == left_bytes


@pytest.mark.alone
def test_nothing_is_left_in_the_cgroup_tree():
    with box() as sandbox:
        made = set(sandbox._enclosure.own_cgroup.folders.values())
        parents = {folder.parent for folder in made}
        assert made <= {child for parent in parents for child in parent.glob(f"{PREFIX}*")}
        assert parents <= hierarchy.possible_parents(None)
    left = [child for parent in parents for child in parent.glob(f"{PREFIX}*")]
    assert not made.intersection(left) and all(map(is_locked, left))  # another grading may be running
    before = hierarchy.own_folders()
    with box():
        pass
    assert hierarchy.own_folders() == before
