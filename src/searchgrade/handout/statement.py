"""Writing instruction.md from a task's statement.md, the settings in force and examples of public data."""

import functools
import json
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2

from searchgrade.data.manifest import Manifest
from searchgrade.errors import printable
from searchgrade.harness.prepared_task import PreparedTask
from searchgrade.harness.service import ServiceProtocol
from searchgrade.sandbox.bubblewrap import search_path
from searchgrade.sandbox.interpreter import Interpreter
from searchgrade.settings.task import TaskSettings

_LIST_PACKAGES = (
    "import importlib.metadata as m\nfor d in m.distributions(): print(d.metadata['Name'], d.version)"
)
_COMPILERS = ("gcc", "g++", "clang", "make", "rustc", "go")
_SHOWN_ITEMS, _SHOWN_CHARACTERS = 3, 120
_TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class Workspace:
    """Where an author finds each part of a handout."""

    app: str
    start: str
    root: str
    """What precedes data/, models/ and check.sh."""
    max_bytes: int | None = None
    """The size of work that is fetched from a container."""


@functools.cache
def packages(interpreter: Interpreter) -> dict[str, str]:
    """Return the version of each package that submissions can import."""
    command = [str(interpreter.executable), "-I", "-c", _LIST_PACKAGES]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = (line.rpartition(" ") for line in sorted(listing.splitlines(), key=str.lower))
    return {name: version for name, _, version in found if name != "searchgrade"}


def compilers[S: TaskSettings](prepared: PreparedTask[S]) -> list[str]:
    path = search_path(prepared.interpreter)
    return [name for name in _COMPILERS if shutil.which(name, path=path) and not prepared.task.python_only]


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shortened(item) for item in value[:_SHOWN_ITEMS]]
    return (
        f"{value[:_SHOWN_CHARACTERS]}..." if isinstance(value, str) and value[_SHOWN_CHARACTERS:] else value
    )


def _example(name: str, content: bytes | Path) -> str:
    """Return the start of a text file as an indented block, which Markdown shows as it is."""
    if isinstance(content, Path):
        with content.open("rb") as file:
            content = b"".join(islice(file, None if name.endswith(".json") else 2))
    if name.endswith(".tsv"):
        lines = content.decode().splitlines()
    else:
        record = json.loads(content if name.endswith(".json") else content.partition(b"\n")[0])
        lines = [json.dumps(_shortened(record), ensure_ascii=False)]
    return "\n".join(f"    {printable(line)}" for line in lines)


def _output_example[S: TaskSettings](public: PreparedTask[S]) -> str:
    key, contract = public.answer_key, public.task.protocol.contract
    query = key.queries[0]
    others = key.documents.ids(range(min(public.dataset.documents, _SHOWN_ITEMS + len(query["excluded"]))))
    chosen = [doc for doc in dict.fromkeys([*query["doc_ids"], *others]) if doc not in query["excluded"]]
    count = max(contract.fewest, min(contract.most, _SHOWN_ITEMS))
    results = [{"doc_id": doc, "score": (count - at) / 4} for at, doc in enumerate(chosen[:count])]
    return json.dumps({"query_id": query["query_id"], "results": results})


def _size(count: int) -> str:
    """Return a size in the largest unit of which it is a whole number."""
    unit, name = next(
        (unit, name) for unit, name in ((30, "GiB"), (20, "MiB"), (0, "bytes")) if not count % 2**unit
    )
    return f"{count >> unit:,} {name}"


def statement[S: TaskSettings](public: PreparedTask[S], graded: Manifest, workspace: Workspace) -> str:
    """Return the whole contract. Of the graded split it tells only how many queries it has."""
    task, files = public.task, {name: Path(path) for name, path in public.dataset.files.items()}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([task.package, _TEMPLATES]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(size=_size, count="{:,}".format, figure="{:,g}".format, shell=shlex.join)
    call = task.protocol.query_call(public, task.protocol.in_calls(public.answer_key.queries)[0], "NAME")
    return environment.select_template(["statement.md", "contract.md"]).render(
        task=task,
        options=public.options,
        is_service=isinstance(task.protocol, ServiceProtocol),
        workspace=workspace,
        public=public.dataset,
        graded_queries=graded.queries,
        graded_split="hidden" if graded.has_hidden_queries else "public",
        sizes={name: path.stat().st_size for name, path in files.items()},
        example=lambda name: _example(name, files[name]),
        query_example=lambda name: _example(name, call.files[name]),
        output_example=_output_example(public),
        run_command=call.command,
        variables=public.model_and_environment(None)[1],
        reduced=public.reduced_by_host(),
        python=public.interpreter.version,
        packages=packages(public.interpreter),
        compilers=compilers(public),
    )
