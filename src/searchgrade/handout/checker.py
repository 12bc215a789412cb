"""Writing check.sh and the folder .check, with copies of the grader's own code and a plan of the calls."""

import dataclasses
import shlex
import shutil
from pathlib import Path
from typing import Any

from searchgrade.formats.writers import write_json
from searchgrade.harness.batch import LEFTOVER_GRACE_SECONDS
from searchgrade.harness.prepared_task import DATA, INDEX, MODELS, OUTPUT, PreparedTask
from searchgrade.harness.service import ServiceProtocol
from searchgrade.sandbox.spec import INBOX
from searchgrade.sandbox.startup import PLAIN_ENVIRONMENT, THREAD_COUNTS
from searchgrade.settings.task import TaskSettings
from searchgrade.store import bundle

COPIED = (
    *("errors.py", "formats/lines.py", "harness/output.py", "store/trees.py", "submissions/rules.py"),
    *("handout/check/__main__.py", "handout/check/rehearsal.py", "handout/check/stand_ins.py"),
)
_SCRIPT = """\
#!/bin/sh
# Builds and runs a submission on the public split, validates it, and prints its quality and time.
# Usage: check.sh [FOLDER]. PYTHON may name the interpreter.
here=$(cd "$(dirname "$0")" && pwd)
usual={python}
[ -x "$usual" ] || usual=python3
PYTHONPATH=$here/.check exec "${{PYTHON:-$usual}}" -B -S -m searchgrade.handout.check "$here" "${{1:-{app}}}"
"""


def _write_calls[S: TaskSettings](prepared: PreparedTask[S], folder: Path) -> list[dict[str, Any]]:
    """Write the files of each call of run.sh, and return its command and queries."""
    protocol, queries, calls = prepared.task.protocol, prepared.answer_key.queries, []
    for number, asked in enumerate(protocol.in_calls(queries), 1):
        call = protocol.query_call(prepared, asked, str(number))
        (inbox := folder / str(number)).mkdir(parents=True)
        for name, content in call.files.items():
            (inbox / name).write_bytes(content)
        calls.append({"command": call.command, "query_ids": [query["query_id"] for query in asked]})
    return calls


def _plan[S: TaskSettings](prepared: PreparedTask[S]) -> dict[str, Any]:
    task, options, key = prepared.task, prepared.options, prepared.answer_key
    is_service = isinstance(task.protocol, ServiceProtocol)
    home = INDEX if is_service else "/task/home"
    folders = {"HOME": home, "TMPDIR": f"{home}/tmp", "XDG_CACHE_HOME": f"{home}/cache"}
    in_scratch = {task.app: "app", INDEX: "index", task.protocol.index_dir: "index", OUTPUT: "output"}
    return {
        "in_scratch": {home: "home"} | in_scratch,
        "in_handout": {DATA: "data", MODELS: "models", INBOX: ".check/queries"},
        "environment": PLAIN_ENVIRONMENT | folders | prepared.model_and_environment(None)[1],
        "thread_counts": THREAD_COUNTS,
        "build": {
            "command": task.build_command,
            "cpus": options.build_cpus,
            "timeout_seconds": options.build_timeout_seconds,
        },
        "run": {"cpus": options.cpus, "timeout_seconds": options.timeout_seconds},
        "index_bytes": options.index_bytes,
        "output_bytes": options.output_bytes,
        "leftover_grace_seconds": LEFTOVER_GRACE_SECONDS,
        "is_service": is_service,
        "build_is_optional": task.build_is_optional,
        "python_only": task.python_only,
        "must_repeat": task.briefing.must_repeat,
        "contract": dataclasses.asdict(task.protocol.contract) | {"ties": task.protocol.contract.ties.name},
        "measures": task.measures,
        "least_quality": task.briefing.least_quality(options),
        "labels": key.labels,
        "excluded": {query["query_id"]: query["excluded"] for query in key.queries},
    }


def write_check[S: TaskSettings](public: PreparedTask[S], folder: Path, app: str) -> None:
    """Write the check into a handout. `app` is the submission's usual place, as the shell would spell it."""
    assert not public.dataset.has_hidden_queries
    own = folder / ".check"
    for name in COPIED:
        (copy := own / "searchgrade" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(bundle.PACKAGE / name, copy)
    for package in [path for path in own.rglob("*") if path.is_dir()]:
        (package / "__init__.py").touch()
    write_json(own / "plan.json", _plan(public) | {"calls": _write_calls(public, own / "queries")})
    write_json(own / "documents.json", public.answer_key.documents.all_ids())
    python = shlex.quote(str(public.interpreter.executable))
    (folder / "check.sh").write_text(_SCRIPT.format(python=python, app=app))
    (folder / "check.sh").chmod(0o755)
