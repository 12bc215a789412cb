"""Running build.sh under the limits, and freezing the index that it leaves."""

import os
import re
import stat
from dataclasses import replace
from pathlib import Path

from searchgrade.errors import GradingError, Reason, Rejection
from searchgrade.formats import tables
from searchgrade.harness.call_log import CallLog
from searchgrade.harness.faults import fault_of, out_of_memory
from searchgrade.harness.prepared_task import Contestant, PreparedTask
from searchgrade.harness.protocol import Protocol
from searchgrade.harness.retiming import BUILD, time_rounds
from searchgrade.harness.scoring import CANDIDATE
from searchgrade.sandbox.session import Sandbox
from searchgrade.sandbox.spec import Call, Ending
from searchgrade.settings.task import TaskSettings
from searchgrade.store import trees
from searchgrade.submissions import rules
from searchgrade.terminal import elapsed

TABLE = "builds.parquet"
# A program that reserves its space first is refused while the index is still empty, and says so its own way.
_NO_SPACE = re.compile(rb"(?i)no space left|not enough (free |disk )?space|ENOSPC|(errno|os error) 28\b")


def build[S: TaskSettings](prepared: PreparedTask[S], contestant: Contestant, folder: Path) -> CallLog:
    """Build into a new folder, again if a busy host may have spoiled it. The index is then its `index`."""
    (log,) = time_rounds(
        prepared, [BUILD], lambda _, log: build_once(prepared, contestant, log), lambda _: folder
    )
    return log


def build_once[S: TaskSettings](prepared: PreparedTask[S], contestant: Contestant, log: CallLog) -> None:
    """Run build.sh if there is one, and freeze its index in the log's folder. Raises Rejection."""
    task, options, frozen = prepared.task, prepared.options_for(contestant.role), log.folder / "index"
    frozen.mkdir()
    frozen.chmod(0o755)
    if not os.path.lexists(contestant.app / "build.sh"):
        return
    timeout = getattr(options, f"{contestant.role}_build_timeout_seconds", options.build_timeout_seconds)
    name = "build" if contestant.role == CANDIDATE else f"build-{contestant.role}"
    with elapsed(name), task.protocol.open_sandbox(prepared, contestant, log, building=True) as sandbox:
        log.header["limits"] = sandbox.limits
        call = sandbox.call(task.build_command, timeout)
        row = log.add_call(name, call, role=contestant.role)
        sandbox.stop()
        try:
            if fault := _fault(prepared, sandbox, call, timeout):
                raise fault
            root, entries = index_entries(task.protocol, sandbox, options.index_bytes)
            row["index_bytes"] = sum(entry.size for entry in entries)
            task.protocol.freeze_index(root, entries, frozen)
            if task.python_only:
                rules.require_source_only(frozen)
        except Rejection as fault:
            log.blame(row, fault)
            raise


def _fault[S: TaskSettings](
    prepared: PreparedTask[S], sandbox: Sandbox, call: Call, timeout_seconds: float
) -> Rejection | None:
    if sandbox.ran_out_of_memory():
        return out_of_memory(sandbox, "during build.sh")
    full = os.statvfs(sandbox.folder(prepared.task.protocol.index_mount)).f_bavail == 0
    refused = bool(_NO_SPACE.search(call.stderr + call.stdout))
    # No one sign is enough: an index may fill the space exactly, and a build may tidy up before it fails.
    if call.ending in (Ending.EXITED, Ending.LOG_LIMIT) and full + refused + (not call.succeeded) >= 2:
        limit = sandbox.spec.tmpfs_bytes[prepared.task.protocol.index_mount]
        return Rejection(Reason.INDEX_TOO_LARGE, f"build.sh met ENOSPC: the index may hold {limit:,} bytes.")
    if call.succeeded and call.left_processes and prepared.task.python_only:
        return Rejection(Reason.SINGLE_PROCESS, "build.sh left a process running.")
    return fault_of(call, sandbox, timeout_seconds, building=True)


def index_entries[S: TaskSettings](
    protocol: Protocol[S], sandbox: Sandbox, max_bytes: int
) -> tuple[Path, list[trees.Entry]]:
    """Return the index's folder and entries. The sandbox must be stopped, so that they cannot change."""
    mount = sandbox.folder(protocol.index_mount)
    root = mount / os.path.relpath(protocol.index_dir, protocol.index_mount)
    mount.chmod(0o700)
    if root != mount and not (os.path.lexists(root) and stat.S_ISDIR(root.lstat().st_mode)):
        raise Rejection(Reason.BUILD_FAILED, "build.sh left no folder at --index-dir.")
    return root, rules.index_entries(root, max_bytes)


def build_reference[S: TaskSettings](prepared: PreparedTask[S], name: str, folder: Path) -> Contestant:
    """Build one of the task's own submissions into a folder. It never sees a query or a label."""
    reference = reference_in(folder, name)
    prepared = replace(prepared, request=prepared.request.with_settings(slots=1))  # it serves any `slots`

    def run(_: int, log: CallLog) -> None:
        prepared.task.submission(name).copy_to(reference.app)
        build_once(prepared, reference, log)

    (log,) = time_rounds(prepared, [BUILD], run, lambda _: folder)
    if log.rejection:
        raise reference_failed(name, log.rejection, log)
    log.save(TABLE, tables.BUILDS)
    return reference


def reference_in(folder: Path, name: str) -> Contestant:
    """Return the reference that `build_reference` leaves in this folder."""
    return Contestant(name, folder / "app", folder / "index", name)


def reference_failed(role: str, fault: Rejection, log: CallLog) -> GradingError:
    return GradingError(
        f"The reference `{role}` failed, so there is no measurement. {fault.message}\n{log.last_words}"
    )
