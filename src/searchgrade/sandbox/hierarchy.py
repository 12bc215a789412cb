"""Finding a place in the cgroup tree where this process may make children with limits."""

import errno
import fcntl
import functools
import os
import re
import secrets
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from searchgrade.sandbox.host import read_kernel_file
from searchgrade.sandbox.spec import Unenforceable

UNIFIED = ""
ADMIN_FIX = (
    "have an administrator prepare a cgroup that you own, with the memory and pids controllers, start "
    "your shell beneath it, and name it in the `cgroup_parent` setting."
)
_NEEDED = {"memory", "pids"}
_CALLERS = "searchgrade-callers"
_SCOPE = "searchgrade-scope-"


def has_swap() -> bool:
    swaps = Path("/proc/swaps")
    return swaps.exists() and len(swaps.read_text().splitlines()) > 1


@functools.cache
def _mounts() -> dict[str, tuple[Path, Path]]:
    """Return for each controller its mount point, and the part of the tree that is mounted there."""
    mounts = {}
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        fields = line.split(" ")
        kind, options = fields[-3], fields[-1]
        if kind in ("cgroup", "cgroup2"):
            root, point = (re.sub(r"\\(\d{3})", lambda m: chr(int(m[1], 8)), path) for path in fields[3:5])
            for controller in options.split(",") if kind == "cgroup" else [UNIFIED]:
                mounts[controller] = (Path(point), Path(root))
    return mounts


def own_folders() -> dict[str, Path]:
    """Return this process's cgroup, by v1 controller and under UNIFIED for v2."""
    return folders_of("self") if os.path.exists("/proc/self/cgroup") else {}


def folders_of(pid: int | str) -> dict[str, Path]:
    return _folders_of(read_kernel_file(f"/proc/{pid}/cgroup"))


@functools.cache
def _folders_of(membership: str) -> dict[str, Path]:
    mounts, folders = _mounts(), {}
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        for controller in mounts.keys() & controllers.split(","):
            point, root = mounts[controller]
            if Path(path).is_relative_to(root):
                folders[controller] = point / Path(path).relative_to(root)
    return folders


@contextmanager
def parents(prepared: Path | None) -> Iterator[dict[str, Path]]:
    """Give, for each controller, the folder in which to make a cgroup."""
    own = own_folders()
    if prepared and not (prepared / "cgroup.procs").exists():
        raise Unenforceable(f"`cgroup_parent` names {prepared}, which is not a cgroup.", ADMIN_FIX)
    if own.keys() >= _NEEDED:
        yield _v1_parents(own, prepared)
    elif UNIFIED in own and "memory" not in own:
        with _v2_parent(own[UNIFIED], prepared) as folder:
            yield dict.fromkeys(("memory", "pids", "cpu"), folder)
    else:
        raise Unenforceable(
            "No cgroup file system with the memory and pids controllers is mounted.",
            "use a Linux host or virtual machine that has one.",
        )


def possible_parents(prepared: Path | None) -> set[Path]:
    """Return where `parents` may have led before, found without changing anything.

    systemd clears its own scopes.
    """
    own = own_folders()
    with suppress(Unenforceable):
        if own.keys() >= _NEEDED:
            return set(_v1_parents(own, prepared).values())
    return {prepared or _outside_leaf(own[UNIFIED])} if UNIFIED in own else set()


def _outside_leaf(own: Path) -> Path:
    return own.parent if own.name == _CALLERS else own


def _v1_parents(own: dict[str, Path], prepared: Path | None) -> dict[str, Path]:
    folders = {name: own[name] for name in ("memory", "pids", "cpuacct") if name in own}
    if prepared:
        mounts = _mounts()
        if not prepared.is_relative_to(mounts["memory"][0]):
            raise Unenforceable(f"`cgroup_parent` must lie beneath {mounts['memory'][0]}.", ADMIN_FIX)
        relative = prepared.relative_to(mounts["memory"][0])
        folders |= {name: twin for name in folders if (twin := mounts[name][0] / relative).is_dir()}
    return {name: folder for name, folder in folders.items() if name in _NEEDED or os.access(folder, os.W_OK)}


def _words(file: Path) -> set[str]:
    return set(file.read_text().split())


@contextmanager
def _v2_parent(own: Path, prepared: Path | None) -> Iterator[Path]:
    folder = prepared or _outside_leaf(own)
    if not prepared and _should_ask_systemd(folder):
        folder = _enter_scope() or folder
    if missing := _NEEDED - _words(folder / "cgroup.controllers"):
        raise Unenforceable(
            f"The cgroup {folder} has no {' or '.join(sorted(missing))} controller delegated to it.",
            "with systemd, run `sudo systemctl edit user@.service`, add `Delegate=memory pids` under "
            f"[Service] and log in again; otherwise {ADMIN_FIX}",
        )
    # Everyone who uses the folder shares this lock, so only the last to leave can get it alone.
    with (folder / "cgroup.subtree_control").open() as users:
        fcntl.flock(users, fcntl.LOCK_SH)
        try:
            _hand_down_controllers(folder)
            yield folder
        finally:
            with suppress(OSError):  # a leaf that stays is taken back by a later sandbox
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _take_back_controllers(folder)


def _hand_down_controllers(folder: Path) -> None:
    """Let a cgroup's children have limits.

    A v2 cgroup that holds processes cannot give controllers to children, so they move into a leaf.
    """
    control = folder / "cgroup.subtree_control"
    for attempts_left in reversed(range(20)):
        if _words(control) >= _NEEDED:
            return
        try:
            control.write_text("+memory +pids")
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.EOPNOTSUPP) or not attempts_left:
                raise
            (folder / _CALLERS).mkdir(exist_ok=True)
            _move_processes(folder, folder / _CALLERS)


def _take_back_controllers(folder: Path) -> None:
    leaf = folder / _CALLERS
    if [child for child in folder.iterdir() if child.is_dir()] == [leaf]:
        (folder / "cgroup.subtree_control").write_text("-memory -pids")
        _move_processes(leaf, folder)
        leaf.rmdir()


def _move_processes(source: Path, target: Path) -> None:
    for pid in _words(source / "cgroup.procs"):
        with suppress(ProcessLookupError):
            (target / "cgroup.procs").write_text(pid)


def _should_ask_systemd(folder: Path) -> bool:
    """Say whether a scope of our own must be asked for.

    systemd owns the tree, except where it delegated. Leaving a Slurm job would escape its limits.
    """
    if not Path("/run/systemd/system").exists() or "SLURM_JOB_ID" in os.environ:
        return False
    delegated = folder.name.startswith(_SCOPE) or {"user.delegate", "trusted.delegate"} & {
        *os.listxattr(folder)
    }
    return not delegated and not _words(folder / "cgroup.subtree_control") >= _NEEDED


def _enter_scope() -> Path | None:
    """Do what `systemd-run --scope -p Delegate=yes` does, for a process that is already running."""
    name = f"{_SCOPE}{secrets.token_hex(6)}.scope"
    command = [
        *("busctl", "--user" if os.geteuid() else "--system", "call", "org.freedesktop.systemd1"),
        *("/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager", "StartTransientUnit"),
        *("ssa(sv)a(sa(sv))", name, "fail", "3", "PIDs", "au", "1", str(os.getpid())),
        *("Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed", "0"),
    ]
    with suppress(OSError, subprocess.CalledProcessError):
        subprocess.run(command, check=True, capture_output=True)
        for _ in range(1000):
            if (folder := own_folders()[UNIFIED]).name == name:
                return folder
            time.sleep(0.01)
    return None


def explain(error: OSError) -> Unenforceable:
    if error.errno == errno.EROFS:
        return Unenforceable(
            f"The cgroup tree is read-only, as in most containers ({error.filename}).",
            "start the container with a cgroup tree of its own that it may write to "
            "(docker run --privileged --cgroupns=private, or podman run --systemd=always), or run on "
            "the host.",
        )
    return Unenforceable(
        f"No cgroup is delegated to this user ({error.strerror}: {error.filename}).",
        "on cgroup v2, log in through systemd (ssh or a console, not su) with the dbus-user-session package "
        f"installed; or run as root; or {ADMIN_FIX}",
    )
