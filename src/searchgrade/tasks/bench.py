"""The sandbox that a task gives a contestant: the candidate, or a reference that it is compared with."""

import dataclasses
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from searchgrade import tables
from searchgrade.datasets.labels import Labels
from searchgrade.datasets.request import Request
from searchgrade.datasets.verified import Dataset
from searchgrade.gpu import find_gpu
from searchgrade.private import private_folder, secret_file
from searchgrade.sandbox.enclosure import memory_to_give
from searchgrade.sandbox.host import usable_cpus
from searchgrade.sandbox.interpreter import Interpreter
from searchgrade.sandbox.spec import Policy, Spec
from searchgrade.settings import Settings, absolute
from searchgrade.submissions.rules import plain_scripts
from searchgrade.tasks import CANDIDATE, DATA, INDEX, Task
from searchgrade.tasks.output import Documents

OUTPUT = "/task/output"
# A build may remove and make its index folder again, so that folder cannot be a mount point.
_BUILD_AREA = "/task/build"
_HOME = "/task/home"
_PAGE_BYTES = 1 << 16  # the largest there is


@dataclass(frozen=True)
class Contestant:
    role: str
    app: Path
    index: Path | None = None
    model: str = "backbone"

    @property
    def folders(self) -> list[Path]:
        return [folder for folder in (self.app, self.index) if folder]


def _scripts(read_only: dict[str, Path]) -> tuple[str, ...]:
    folders = {inside: folder for inside, folder in read_only.items() if folder.is_dir()}
    return tuple(f"{inside}/{name}" for inside, folder in folders.items() for name in plain_scripts(folder))


@dataclass(frozen=True)
class Bench:
    task: Task
    request: Request
    dataset: Dataset
    interpreter: Interpreter

    @property
    def settings(self) -> Settings:
        return self.request.settings

    @property
    def index_mount(self) -> str:
        return INDEX if self.task.serves else _BUILD_AREA

    @property
    def index_dir(self) -> str:
        return INDEX if self.task.serves else f"{_BUILD_AREA}/index"

    @cached_property
    def queries(self) -> list[dict[str, Any]]:
        return tables.read_rows(Path(self.dataset.folder, "queries.parquet"))

    @property
    def labels(self) -> Labels:
        return {
            query["query_id"]: dict(zip(query["doc_ids"], query["grades"], strict=True))
            for query in self.queries
        }

    @cached_property
    def documents(self) -> Documents:
        return Documents(tables.open_table(Path(self.dataset.folder, "documents.parquet")).read()["doc_id"])

    def options(self, role: str = CANDIDATE) -> Any:
        """A reference never has less than the contract: a tight budget is meant for the candidate."""
        if role == CANDIDATE:
            return self.request.options
        contract = vars(Settings.load({}).of(self.task.name))
        budgets = {name for name in contract if name.endswith(("_bytes", "timeout_seconds", "_processes"))}
        generous = {name: max(contract[name], getattr(self.request.options, name)) for name in budgets}
        return dataclasses.replace(self.request.options, **generous)

    def reduced_by_host(self) -> dict[str, int]:
        """Return the settings of which this host has less to give, each with what it has."""
        cpus, memory_bytes = len(usable_cpus()), memory_to_give(self.settings.cgroup_parent)
        has = {"build_cpus": cpus, "cpus": cpus, "memory_bytes": memory_bytes}
        return {name: most for name, most in has.items() if most < getattr(self.request.options, name)}

    def spec(self, contestant: Contestant, *, building: bool) -> Spec:
        options = self.options(contestant.role)
        read_only = {self.task.app: contestant.app, **self._data(contestant)}
        # A little more than the limit, so that an output over it is seen to be over, and not just cut short.
        tmpfs = {} if building else {OUTPUT: options.output_bytes + _PAGE_BYTES}
        if self.task.serves:
            home, temporary, links = INDEX, f"{INDEX}/tmp", {}
            tmpfs[INDEX] = options.index_bytes
        else:
            home, temporary, links = _HOME, "/tmp", {INDEX: self.index_dir}
            tmpfs |= dict.fromkeys((home, temporary), 2 * options.memory_bytes)  # memory is their limit
        folders = [temporary, f"{home}/cache"]
        if building:
            tmpfs[self.index_mount] = options.index_bytes
            folders.append(self.index_dir)
        elif contestant.index and not self.task.serves:
            read_only[self.index_dir] = contestant.index
        environment = {"HOME": home, "TMPDIR": temporary, "XDG_CACHE_HOME": f"{home}/cache"}
        if files := self.dataset.models.get(contestant.model):
            model = options.models()[contestant.model]
            folder = f"/task/models/{absolute(model.model).name}"
            read_only |= {f"{folder}/{name}": Path(path) for name, path in files.items()}
            encoder = dataclasses.asdict(model.encoder_settings(bool(options.gpu_choice)))
            environment |= {"BACKBONE_DIR": folder, "ENCODER_SETTINGS": json.dumps(encoder)}
            environment |= {"INDEX_DIR": self.index_dir, "HF_HUB_OFFLINE": "1"}
        sees_queries = contestant.role == CANDIDATE and not building
        return Spec(
            policy=self._policy,
            memory_bytes=options.memory_bytes,
            cpus=options.build_cpus if building else options.cpus,
            max_processes=options.max_processes,
            log_bytes=options.log_bytes,
            read_only=read_only,
            tmpfs_bytes=tmpfs,
            folders=tuple(folders),
            links=links,
            environment=environment,
            directory=self.task.app,
            single_process=self.task.python_only,
            only_scripts=_scripts(read_only) if self.task.python_only else None,
            # A build is not timed, and libraries such as scikit-learn need callbacks to cluster.
            may_run_memory=building or not self.task.python_only,
            evicts_loaded_pages=sees_queries and options.loaded_pages == "evict",
            gpu=find_gpu(options.gpu_choice.device) if options.gpu_choice else None,
            scheduler_may_limit=not self.task.serves,
        )

    def corpus_files(self) -> dict[str, str]:
        return {name: path for name, path in self.dataset.files.items() if not name.startswith("validation/")}

    def _data(self, contestant: Contestant) -> dict[str, Path]:
        """File by file, so that nothing else in their folders comes along. A reference gets no labels."""
        files = self.dataset.files if contestant.role == CANDIDATE else self.corpus_files()
        return {f"{DATA}/{name}": Path(path) for name, path in files.items()}

    @cached_property
    def private_paths(self) -> tuple[Path, ...]:
        settings = self.settings
        teacher = [
            Path(path).parent
            for name, path in self.dataset.models.get("teacher", {}).items()
            if "/" not in name
        ]
        paths = [settings.results, settings.cache, settings.hidden, self.request.folder, *teacher]
        return tuple({path for path in (*paths, private_folder(), secret_file(settings.secret)) if path})

    @property
    def _policy(self) -> Policy:
        return Policy(
            self.interpreter, self.settings.cgroup_parent, self.settings.unenforced, self.private_paths
        )
