"""Slurm and NFS, with stand-ins that apply their rules. tests/hosts/slurm.sh runs the real ones."""

import errno
import fcntl
import json
import os
import shutil
import stat
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from harness import MIB, box, python, sh, write_program
from snakemake.cli import parse_config
from snakemake_interface_executor_plugins.utils import format_cli_arg

from searchgrade.sandbox import pagecache, startup, temporary_folders
from searchgrade.sandbox.spec import Ending, Unenforceable
from searchgrade.store import digests
from searchgrade.workflow.run import _own_config

SRUN = f"""#!{sys.executable}
import os, subprocess, sys
from searchgrade.sandbox import cgroups, startup
options = dict(word.partition("=")[::2] for word in sys.argv if word.startswith("--"))
assert "--overlap" in options and "SLURM_MEM_PER_CPU" not in os.environ
with cgroups.new_cgroup(None, (int(options["--mem"][:-1]) + int(os.environ.get("EXTRA_MIB", 0))) << 20, 999) as step:
    subprocess.run(["sh", "-c", startup._GATE, "sh", *step.entry_files, "--", *sys.argv[len(options) + 1 :]])
"""


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(write_program(tmp_path / "bin/srun", SRUN).parent), prepend=":")
    for name in ("SLURM_JOB_ID", "SLURMD_NODENAME", "SLURM_MEM_PER_CPU"):
        monkeypatch.setenv(name, "1")


def test_in_a_job_dense_earns_a_reward_and_running_out_of_memory_is_a_0(grader, job):
    details = grader.grade("dense", grader.submission())
    limits = details["limits"]["run"]
    assert (details["reward"], limits["memory_limited_by"], limits["memory_bytes"]) == (1, "slurm", 512 * MIB)
    hungry = grader.submission("hungry", build="head -c 99999999 /dev/zero >/dev/shm/file")
    assert grader.grade("dense", hungry, {"memory_bytes": "64 MiB"})["reason"] == "out_of_memory"


def test_a_step_ends_its_processes_and_evicts_what_they_loaded(tmp_path, job):
    (file := tmp_path / "shared").write_bytes(bytes(8 * MIB))
    pagecache.drop(file)
    with box(read_only={"/file": file}, evicts_loaded_pages=True) as sandbox:
        assert sh(sandbox, "cat /file >/dev/null; setsid sleep 999 &").left_processes
        assert pagecache.cached_bytes(file) == 8 * MIB
        assert python(sandbox, "import time; time.sleep(0)").ending is Ending.EXITED
        sandbox.stop()
        assert sandbox._enclosure.cgroup.pids() == {sandbox._enclosure.job_step.keeper_pid}
    assert pagecache.cached_bytes(file) <= MIB // 8


def test_a_step_with_another_limit_than_was_asked_for_is_refused(job, monkeypatch):
    monkeypatch.setenv("EXTRA_MIB", "1")

    def no_cgroup(*_):
        raise Unenforceable("No cgroup is delegated.", "")
        yield

    monkeypatch.setattr("searchgrade.sandbox.cgroups.new_cgroup", contextmanager(no_cgroup))
    with pytest.raises(Unenforceable, match="ConstrainRAMSpace"), box():
        pass


def test_before_linux_5_14_the_users_other_processes_do_not_count(monkeypatch):
    monkeypatch.setattr("platform.release", lambda: "5.14.0-427.el9")
    assert startup._process_limit(8) == 8
    monkeypatch.setattr("platform.release", lambda: "4.18.0-553.el8")
    assert startup._process_limit(8) >= 8 + len(os.listdir("/proc/self/task"))


@pytest.mark.parametrize("prompt", ["refute.\nQuery:", 'it\'s $HOME `x` \\ "1.10" é'])
def test_settings_reach_a_job_as_they_were_typed(prompt):
    """Through Snakemake's own quoting and a shell, twice, as the Slurm plugin hands them on."""
    line = SimpleNamespace(
        config_args=["dataset=1.10", f"alignment={json.dumps({'backbone': {'prompt': prompt}})}"]
    )
    typed = _own_config(parse_config(line.config_args), line)
    assert typed == {"dataset": "1.10", "alignment": {"backbone": {"prompt": prompt}}}
    for _ in range(2):
        script = "printf '%s\\0' " + format_cli_arg("--config", line.config_args)
        line.config_args = subprocess.check_output(["sh", "-c", script], text=True).split("\0")[1:-1]
        assert _own_config(parse_config(line.config_args), line) == typed


def test_a_grading_takes_only_locks_that_hold_on_nfs(grader, monkeypatch):
    flock, taken = fcntl.flock, []

    def on_nfs(file, kind):
        descriptor = file if isinstance(file, int) else file.fileno()
        if os.readlink(f"/proc/self/fd/{descriptor}").startswith(str(grader.folder.parent)):
            assert not stat.S_ISDIR(os.fstat(descriptor).st_mode), "this would hold on one node only"
            if kind & fcntl.LOCK_EX and not fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE:
                raise OSError(errno.EBADF, "not open for writing")
            taken.append(kind)
        return flock(file, kind)

    monkeypatch.setattr(fcntl, "flock", on_nfs)
    assert grader.grade("dense", grader.submission())["reward"] == 1 and len(taken) > 3


def test_a_file_is_the_same_on_each_client_of_a_server():
    same = {"st_ino": 1, "st_size": 2, "st_mtime_ns": 3, "st_ctime_ns": 4}
    assert len({digests._identity([SimpleNamespace(**same, st_dev=device)]) for device in (41, 57)}) == 1


def test_a_node_sweeps_no_other_nodes_folder(tmp_path):
    for prefix in (temporary_folders._OF_THIS_NODE, f"{temporary_folders.PREFIX}other-"):
        (tmp_path / f"{prefix}1").mkdir()
    temporary_folders.sweep(tmp_path, shutil.rmtree)
    assert [folder.name for folder in tmp_path.iterdir()] == [f"{temporary_folders.PREFIX}other-1"]
