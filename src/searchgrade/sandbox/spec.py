"""What a sandbox is asked to be, and what comes back from a call in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from searchgrade.errors import GradingError
from searchgrade.sandbox.gpu import Gpu
from searchgrade.sandbox.interpreter import Interpreter
from searchgrade.sandbox.libraries import Libraries

INBOX = "/task/query"
"""A read-only folder into which the grader can move files while the sandbox runs."""


class Unenforceable(GradingError):
    """This host cannot enforce a limit."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(
            f"{cause}\nFix: {fix}\n"
            "`searchgrade doctor` checks every limit. To measure a submission that you trust without the "
            "missing ones, and get no reward, pass --config unenforced=true."
        )
        self.cause = cause
        self.fix = fix


@dataclass(frozen=True)
class Policy:
    """How the user wants this host to be used."""

    interpreter: Interpreter
    cgroup_parent: Path | None = None
    unenforced: bool = False
    private: tuple[Path, ...] = ()
    """Files and folders to keep out of sight even if they lie beneath /usr or the interpreter's own."""


@dataclass(frozen=True)
class Spec:
    policy: Policy
    memory_bytes: int
    cpus: int
    max_processes: int
    log_bytes: int
    """What one call may write to stdout and stderr together before it is stopped."""
    read_only: Mapping[str, Path] = field(default_factory=dict)
    tmpfs_bytes: Mapping[str, int] = field(default_factory=dict)
    folders: tuple[str, ...] = ()
    """Made inside the tmpfs mounts before the first call."""
    links: Mapping[str, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    directory: str = "/"
    single_process: bool = False
    only_scripts: tuple[str, ...] | None = None
    """If given, these are all that may be executed or loaded of the submission's own files."""
    may_run_memory: bool = True
    """Whether it may execute what it wrote into memory, as a JIT compiler or a callback of ctypes does."""
    evicts_loaded_pages: bool = False
    """Whether what it loaded leaves the page cache with it, so that no later sandbox finds a note there."""
    gpu: Gpu | None = None

    @property
    def libraries(self) -> list[Libraries]:
        return [self.policy.interpreter.libraries, *([self.gpu.libraries] if self.gpu else [])]


class Ending(StrEnum):
    """Why a call ended, which its exit code alone does not tell."""

    EXITED = "exited"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    LOG_LIMIT = "log_limit"
    WORKER_PROCESS = "worker_process"
    SANDBOX_LOST = "sandbox_lost"
    CUT_SHORT = "cut_short"
    """It was stopped once its time no longer mattered, so its time is a lower bound."""


@dataclass(frozen=True)
class Call:
    command: tuple[str, ...]
    ending: Ending
    exit_code: int | None
    seconds: float
    cpu_seconds: float
    peak_memory_bytes: int
    """The most that the whole sandbox has held so far, page cache included."""
    peak_rss_bytes: int
    """The largest resident set of the called process or a child that it waited for."""
    load: float
    steal_seconds: float
    foreign_cpu_seconds: float
    """CPU time that others spent on the sandbox's CPUs. The kernel counts it in ticks, so it can be < 0."""
    clock_wait_seconds: float
    """How long the thread that holds the clock stood in line for a CPU of its own."""
    held_back_seconds: float
    """The most that a busy host can have cost the call. It is finite only if that slept to its timeout."""
    left_processes: bool
    refused_thread: bool
    stdout: bytes
    stderr: bytes

    @property
    def succeeded(self) -> bool:
        return self.ending is Ending.EXITED and self.exit_code == 0
