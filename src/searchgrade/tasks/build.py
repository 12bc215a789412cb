"""Running build.sh under the limits, and freezing the index that it leaves."""

import os
import re
import stat
from pathlib import Path

from searchgrade import bundle, tables, trees
from searchgrade.errors import GradingError, Reason, Rejection
from searchgrade.files import empty_folder
from searchgrade.progress import elapsed
from searchgrade.sandbox.host import usable_cpus
from searchgrade.sandbox.session import Sandbox, open_sandbox
from searchgrade.sandbox.spec import Call, Ending
from searchgrade.submissions import bundled
from searchgrade.submissions.rules import require_source_only
from searchgrade.tasks import CANDIDATE
from searchgrade.tasks.bench import Bench, Contestant
from searchgrade.tasks.faults import fault_of, out_of_memory
from searchgrade.tasks.free_memory import sandbox_without_free_memory
from searchgrade.tasks.record import Record
from searchgrade.tasks.retiming import BUILD, time_rounds
from searchgrade.text import log_tail

TABLE = "builds.parquet"
ARCHIVE = "index.tar"
# A program that reserves its space first is refused while the index is still empty, and says so its own way.
_NO_SPACE = re.compile(rb"(?i)no space left|not enough (free |disk )?space|ENOSPC|(errno|os error) 28\b")


def build(bench: Bench, contestant: Contestant, record: Record) -> None:
    """Leaves the index in the record's folder. Raises Rejection."""
    if os.path.lexists(contestant.app / "build.sh"):
        time_rounds(bench, record, [BUILD], lambda _: build_once(bench, contestant, record))
    else:
        trees.copy(record.folder, [], record.folder / "index")


def build_once(bench: Bench, contestant: Contestant, record: Record) -> None:
    options, frozen = bench.options(contestant.role), empty_folder(record.folder / "index")
    timeout = getattr(options, f"{contestant.role}_build_timeout_seconds", options.build_timeout_seconds)
    command = [f"{bench.task.app}/build.sh", *bench.task.build_arguments, "--index-dir", bench.index_dir]
    name = "build" if contestant.role == CANDIDATE else f"build-{contestant.role}"
    if bench.task.serves:
        opening = sandbox_without_free_memory(bench, contestant, record, building=True)
    else:
        opening = open_sandbox(bench.spec(contestant, building=True))
    with elapsed(name), opening as sandbox:
        record.header["limits"] = sandbox.limits
        call = sandbox.call(command, timeout)
        row = record.add_call(name, call, role=contestant.role)
        sandbox.stop()
        try:
            if fault := _fault(bench, sandbox, call, timeout):
                raise fault
            root, entries = index_entries(bench, sandbox, options.index_bytes)
            row["index_bytes"] = sum(entry.size for entry in entries)
            trees.copy(root, [] if bench.task.serves else entries, frozen)
            if bench.task.python_only:
                require_source_only(frozen)
        except Rejection as fault:
            record.blame(row, fault)
            raise
        if bench.task.serves:
            trees.pack(root, entries, frozen / ARCHIVE)


def _fault(bench: Bench, sandbox: Sandbox, call: Call, timeout_seconds: float) -> Rejection | None:
    if sandbox.ran_out_of_memory():
        return out_of_memory(sandbox, "during build.sh")
    full = os.statvfs(sandbox.folder(bench.index_mount)).f_bavail == 0
    refused = bool(_NO_SPACE.search(call.stderr + call.stdout))
    # No one sign is enough: an index may fill the space exactly, and a build may tidy up before it fails.
    if call.ending in (Ending.EXITED, Ending.LOG_LIMIT) and full + refused + (not call.succeeded) >= 2:
        limit = sandbox.spec.tmpfs_bytes[bench.index_mount]
        return Rejection(Reason.INDEX_TOO_LARGE, f"build.sh met ENOSPC: the index may hold {limit:,} bytes.")
    if call.succeeded and call.left_processes and bench.task.python_only:
        return Rejection(Reason.SINGLE_PROCESS, "build.sh left a process running.")
    return fault_of(call, sandbox, timeout_seconds, building=True)


def index_entries(bench: Bench, sandbox: Sandbox, max_bytes: int) -> tuple[Path, list[trees.Entry]]:
    """Of a sandbox that has been stopped, so that nothing can change between the look and the copy."""
    mount = sandbox.folder(bench.index_mount)
    root = mount / os.path.relpath(bench.index_dir, bench.index_mount)
    mount.chmod(0o700)
    if root != mount and not (os.path.lexists(root) and stat.S_ISDIR(root.lstat().st_mode)):
        raise Rejection(Reason.BUILD_FAILED, "build.sh left no folder at --index-dir.")
    root.chmod(0o700)
    try:
        entries = trees.walk(root, max_bytes, unlock=True)
    except trees.TooLarge as error:
        raise Rejection(Reason.INDEX_TOO_LARGE, f"The index {error}.") from error
    for entry in entries:
        if entry.link is not None:
            raise Rejection(Reason.INVALID_SUBMISSION, f"The index holds the symbolic link {entry.path!r}.")
    return root, entries


def build_reference(bench: Bench, name: str, folder: Path) -> None:
    bundled(bench.task.name, name).copy_to(folder / "app")
    record = Record(folder)
    try:
        build(bench, Contestant(name, folder / "app"), record)
    except Rejection as fault:
        raise reference_failed(name, fault, record) from fault
    record.finish(TABLE, tables.BUILDS, None)


def reference_failed(role: str, fault: Rejection, record: Record) -> GradingError:
    stderr = log_tail(record.folder / "logs" / f"{record.calls[-1]['name']}.stderr")
    return GradingError(
        f"The reference `{role}` failed, so there is no measurement. {fault.message}\n{stderr}"
    )


def baseline(bench: Bench) -> Contestant:
    """The task's baseline with its index, built once for each corpus. It never sees a query or a label."""
    name, dataset, options = bench.task.baseline, bench.dataset, bench.options()
    assert name
    files = bench.corpus_files() | dataset.models.get("backbone", {})
    recipe = (
        {file: dataset.sha256[path] for file, path in files.items()},
        (options.models().get("backbone"), options.gpu_choice, min(options.build_cpus, len(usable_cpus()))),
        bundled(bench.task.name, name).digest(),
        (bench.interpreter.digest, bench.settings.unenforced),
        bundle.code_digest("tasks/build.py", "tasks/bench.py", "trees.py", "sandbox/*.py"),
    )
    folder = bench.request.derived(name, recipe, lambda out: build_reference(bench, name, out))
    return Contestant(name, folder / "app", folder / "index")
