"""A Slurm job step for each sandbox, since a job's user may make no cgroup but may ask Slurm for one.

The grader stays outside the step. So its memory does not count, and a kill for memory fails no job.
"""

import dataclasses
import os
import secrets
import select
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from searchgrade.sandbox import cgroups, hierarchy, launcher, step_keeper
from searchgrade.sandbox.bare import kill_descendants
from searchgrade.sandbox.cgroups import Cgroup
from searchgrade.sandbox.spec import Unenforceable

_KEEPER = [sys.executable, "-I", "-S", step_keeper.__file__]
# Of Slurm's variables only these go on. The others describe the step that the grader itself runs in.
_PASSED_ON = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTER_NAME", "SLURM_JOB_ID")
_FIRST_TO_GO = 'echo 1000 >/proc/self/oom_score_adj; exec "$@"'
"""So that the kernel, when memory runs out, never kills the keeper."""
_START_SECONDS = 300
_EVICTIONS, _TOLERATED_CACHE_BYTES = 24, 128 << 10


def is_in_job() -> bool:
    """Say whether this is a job's node. After salloc, a login node has SLURM_JOB_ID too."""
    return "SLURM_JOB_ID" in os.environ and "SLURMD_NODENAME" in os.environ


@dataclass(frozen=True)
class JobStep:
    cgroup: Cgroup
    keeper_pid: int
    connection: socket.socket

    def wrapped(self, command: list[str], channel: int) -> list[str]:
        """Return a command that stands in for this one, which then runs in the step with the channel."""
        inside = ["/bin/sh", "-c", _FIRST_TO_GO, "sh", *command, str(step_keeper.CHANNEL)]
        return [*_KEEPER, str(self.connection.fileno()), str(channel), *inside]

    def kill_sandbox(self) -> None:
        """Kill all but the keeper and bubblewrap, which lives to reap the launcher."""
        import psutil

        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.keeper_pid).children():
                kill_descendants(child.pid)

    def evict_pages(self) -> None:
        """Take what the step loaded out of the page cache, by filling its memory, as only Slurm may ask."""
        cgroup = self.cgroup
        with suppress(OSError):  # the kernel kills the keeper only once it has evicted all that it can
            for _ in range(_EVICTIONS):
                if (cached := cgroup.cached_bytes()) <= _TOLERATED_CACHE_BYTES:
                    return
                free = max(0, cgroup.memory_limit_bytes() - int(cgroup.read(cgroup.usage_file)))
                launcher.send(self.connection, {"hold_bytes": free * 99 // 100 + cached // 2})
                launcher.receive(self.connection)


@contextmanager
def job_step(memory_bytes: int) -> Iterator[JobStep]:
    name, environment = f"searchgrade-{secrets.token_hex(16)}", dict(os.environ)
    command = [
        "srun",
        f"--jobid={environment['SLURM_JOB_ID']}",
        f"--nodelist={environment['SLURMD_NODENAME']}",
    ]
    command += ["--nodes=1", "--ntasks=1", "--overlap", "--whole", "--cpu-bind=none", "--mpi=none"]
    command += [f"--mem={memory_bytes >> 20}M", "--job-name=sandbox", *_KEEPER, name]
    for variable in os.environ.keys() - _PASSED_ON:
        if variable.startswith(("SLURM_", "SRUN_")):
            del environment[variable]
    with socket.socket(socket.AF_UNIX) as server, tempfile.TemporaryFile() as said:
        server.bind(f"\0{name}")
        server.listen()
        try:
            srun = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=said, stderr=said, env=environment
            )
        except OSError as error:
            raise Unenforceable(f"srun cannot be run in this job ({error}).", "put it on PATH.") from error
        keeper = None
        with srun:
            try:
                if not (keeper := _accept(server, srun)):
                    complaint = os.pread(said.fileno(), 500, 0).decode(errors="replace").strip()
                    raise Unenforceable(
                        f"Slurm starts no job step with {memory_bytes >> 20} MiB: {complaint}",
                        "use Slurm 22.05 or later, and give the job at least that much memory.",
                    )
                with keeper[1]:
                    yield JobStep(_cgroup_of(keeper[0], memory_bytes), *keeper)
            finally:
                with suppress(subprocess.TimeoutExpired):
                    srun.wait(_START_SECONDS if keeper else 0)
                srun.terminate()


def _accept(server: socket.socket, srun: subprocess.Popen[bytes]) -> tuple[int, socket.socket] | None:
    """Return the keeper's process id and its connection. Any other user's is turned away."""
    for _ in range(10 * _START_SECONDS):
        if select.select([server], [], [], 0.1)[0]:
            connection = server.accept()[0]
            pid, user, _ = struct.unpack(
                "iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            )
            if user == os.geteuid():
                return pid, connection
            connection.close()
        elif srun.poll() is not None:
            break
    return None


def _cgroup_of(pid: int, memory_bytes: int) -> Cgroup:
    """Return the cgroup that limits the keeper, if its limit is the one that was asked for."""
    theirs, ours = hierarchy.folders_of(pid), hierarchy.own_folders()
    controller = "memory" if "memory" in theirs else hierarchy.UNIFIED
    limit = cgroups.enclosing_limit(theirs[controller]) if controller in theirs else None
    if (
        not limit
        or limit.memory_limit_bytes() != memory_bytes >> 20 << 20
        or limit.can_swap()
        or ours[controller].is_relative_to(limit.folders["memory"])
    ):
        raise Unenforceable(
            f"Slurm does not hold a job step to the {memory_bytes >> 20} MiB without swap that it asks for.",
            "set ConstrainRAMSpace=yes and ConstrainSwapSpace=yes in the cluster's cgroup.conf, and leave "
            "AllowedRAMSpace and AllowedSwapSpace at their defaults. Slurm 22.05 on cgroup v2 allows "
            "swap all the same, so there turn it off on the nodes.",
        )
    folders = limit.folders | {"leaf": theirs[controller], "cpu": limit.folders["memory"]}
    if theirs.get("cpuacct") != ours.get("cpuacct"):
        folders["cpuacct"] = theirs["cpuacct"]
    return dataclasses.replace(limit, folders=folders)
