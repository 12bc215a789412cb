"""A task with its verified data and its interpreter, and the parts of a sandbox that all protocols share."""

import dataclasses
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from searchgrade.data.manifest import Manifest
from searchgrade.data.request import Request
from searchgrade.harness.answer_key import AnswerKey, answer_key
from searchgrade.harness.scoring import CANDIDATE
from searchgrade.sandbox.cuda import require_cuda
from searchgrade.sandbox.enclosure import memory_to_give
from searchgrade.sandbox.gpu import Gpu, find_gpu
from searchgrade.sandbox.interpreter import Interpreter
from searchgrade.sandbox.spec import Policy, Spec
from searchgrade.sandbox.turns import slot_cpus
from searchgrade.settings.task import TaskSettings, absolute
from searchgrade.store.private import private_folder, secret_file
from searchgrade.submissions.rules import plain_scripts

if TYPE_CHECKING:
    from searchgrade.harness.task import Task

DATA = "/task/data"
INDEX = "/task/index"
MODELS = "/task/models"
OUTPUT = "/task/output"
_PAGE_BYTES = 1 << 16  # the largest there is


@dataclass(frozen=True)
class Contestant:
    """The candidate, or a reference that it is compared with."""

    role: str
    app: Path
    index: Path | None = None
    bundled_name: str | None = None
    """Its name, if it is one of the task's own submissions."""

    @property
    def folders(self) -> list[Path]:
        return [folder for folder in (self.app, self.index) if folder]


@dataclass(frozen=True)
class Places:
    """Where a protocol puts what a sandbox may write to, and its frozen index."""

    home: str
    temporary: str
    tmpfs_bytes: dict[str, int]
    read_only: dict[str, Path] = dataclasses.field(default_factory=dict)
    links: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class PreparedTask[S: TaskSettings]:
    """All that a protocol needs to run contestants."""

    task: Task[S]
    request: Request[S]
    dataset: Manifest
    interpreter: Interpreter

    @property
    def options(self) -> S:
        return self.request.options

    @property
    def answer_key(self) -> AnswerKey:
        return answer_key(self.dataset, self.task.measures)

    def options_for(self, role: str) -> S:
        """Return a contestant's limits. A reference never gets less than the contract gives."""
        if role == CANDIDATE:
            return self.options
        contract = vars(self.task.options({}))
        budgets = {name for name in contract if name.endswith(("_bytes", "timeout_seconds", "_processes"))}
        generous = {name: max(contract[name], getattr(self.options, name)) for name in budgets}
        return dataclasses.replace(self.options, **generous)

    @property
    def slots(self) -> int:
        return self.task.slots(self.request)

    def _memory_of_slot(self) -> int:
        return memory_to_give(self.request.settings.cgroup_parent) // self.slots >> 20 << 20

    def reduced_by_host(self) -> dict[str, int]:
        """Return the settings of which this host, or one slot of it, has less to give, with what it has."""
        cpus, memory_bytes = len(slot_cpus(self.slots)[0]), self._memory_of_slot()
        has = {"build_cpus": cpus, "cpus": cpus, "memory_bytes": memory_bytes}
        return {name: most for name, most in has.items() if most < getattr(self.options, name)}

    def corpus_files(self) -> dict[str, str]:
        return {name: path for name, path in self.dataset.files.items() if not name.startswith("validation/")}

    def model_of(self, bundled_name: str | None) -> str | None:
        """Return the setting that names the model that a contestant is given."""
        return self.task.bundled_models.get(bundled_name or "", self.task.model)

    def model_and_environment(self, bundled_name: str | None) -> tuple[dict[str, Path], dict[str, str]]:
        """Return a contestant's model files by their paths in the sandbox, and the task's variables."""
        environment = {"DATA_DIR": DATA}
        if not (role := self.model_of(bundled_name)):
            return {}, environment
        model = self.options.models()[role]
        folder = f"{MODELS}/{absolute(model.model).name}"
        encoder = (
            self.dataset.encoders.get(role)
            or model.encoder_settings(bool(self.options.gpu_choice)).as_given()
        )
        environment |= {"BACKBONE_DIR": folder, "ENCODER_SETTINGS": json.dumps(encoder)}
        environment |= {"INDEX_DIR": self.task.protocol.index_dir, "HF_HUB_OFFLINE": "1"}
        return {
            f"{folder}/{name}": Path(path) for name, path in self.dataset.models[role].items()
        }, environment

    def spec(self, contestant: Contestant, places: Places, *, building: bool) -> Spec:
        """Return the sandbox for a contestant's build, or for one of its rounds."""
        task, options, is_candidate = (
            self.task,
            self.options_for(contestant.role),
            contestant.role == CANDIDATE,
        )
        # Data is mounted file by file, so that nothing else in its folders comes along.
        files = self.dataset.files if is_candidate else self.corpus_files()
        read_only = {task.app: contestant.app, **places.read_only}
        read_only |= {f"{DATA}/{name}": Path(path) for name, path in files.items()}
        cache = f"{places.home}/cache"
        model_files, environment = self.model_and_environment(contestant.bundled_name)
        read_only |= model_files
        environment |= {"HOME": places.home, "TMPDIR": places.temporary, "XDG_CACHE_HOME": cache}
        # The output may be a little over its limit, so that it is seen to be over, and not just cut short.
        tmpfs = (
            {task.protocol.index_mount: options.index_bytes}
            if building
            else {OUTPUT: options.output_bytes + _PAGE_BYTES}
        )
        return Spec(
            policy=self._policy(),
            memory_bytes=min(options.memory_bytes, self._memory_of_slot()),
            cpus=options.build_cpus if building else options.cpus,
            max_processes=options.max_processes,
            log_bytes=options.log_bytes,
            read_only=read_only,
            tmpfs_bytes=places.tmpfs_bytes | tmpfs,
            folders=(places.temporary, cache, *([task.protocol.index_dir] if building else [])),
            links=places.links,
            environment=environment,
            directory=task.app,
            single_process=task.python_only,
            only_scripts=_scripts(read_only) if task.python_only else None,
            # A build is not timed, and libraries such as scikit-learn need callbacks to cluster.
            may_run_memory=building or not task.python_only,
            evicts_loaded_pages=is_candidate and not building and options.loaded_pages == "evict",
            gpu=self._gpu,
        )

    @cached_property
    def _gpu(self) -> Gpu | None:
        return find_gpu(choice.device) if (choice := self.options.gpu_choice) else None

    def require_working_gpu(self, last_words: str = "") -> None:
        """Raise GradingError if the task uses a GPU, and CUDA does not start on it now.

        If a failed program's last words are that it ran out of memory, it must have had the GPU to itself.
        """
        if self._gpu:
            require_cuda(self._policy(), self._gpu, unshared="out of memory" in last_words)

    def _policy(self) -> Policy:
        settings = self.request.settings
        withheld = [files for role, files in self.dataset.models.items() if role != self.task.model]
        models = [Path(path).parent for files in withheld for name, path in files.items() if "/" not in name]
        paths = [settings.results, settings.cache, settings.hidden, self.request.folder, *models]
        paths += [private_folder(), secret_file(settings.secret), self.task.package, self.task.submissions]
        private = tuple({path for path in paths if path})
        return Policy(self.interpreter, settings.cgroup_parent, settings.unenforced, private)


def _scripts(read_only: dict[str, Path]) -> tuple[str, ...]:
    folders = {inside: folder for inside, folder in read_only.items() if folder.is_dir()}
    return tuple(f"{inside}/{name}" for inside, folder in folders.items() for name in plain_scripts(folder))
