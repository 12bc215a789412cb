"""Writing a handout as a task for Harbor, with `tuned` as its solution."""

import dataclasses
from pathlib import Path
from typing import Any

from searchgrade.formats import tables
from searchgrade.handout.folder import Handout
from searchgrade.handout.statement import Workspace, compilers, packages
from searchgrade.harbor import GRADING, VERIFIER, work
from searchgrade.steps.score import as_json
from searchgrade.store.private import secret_file

_TASK = """\
schema_version = "1.4"

[metadata]
task = "{name}"

[agent]
timeout_sec = 14400

# A grading may wait for others on the host. The submission's own limits are the grader's.
[verifier]
timeout_sec = 86400

[environment]
build_timeout_sec = 3600
gpus = {gpus}
"""
_DOCKERFILE = """\
FROM python:{python}-slim
RUN apt-get update && apt-get install -y --no-install-recommends procps {compilers} && apt-get clean
COPY requirements.txt /tmp/requirements.txt
RUN pip install --no-cache-dir -r /tmp/requirements.txt
COPY task /task
WORKDIR {app}
"""
# Harbor's own verifier would run this inside the agent's container, where no reward can be trusted.
_TEST = f"""\
#!/bin/sh
rm -f /logs/verifier/reward.txt /logs/verifier/reward.json
echo "This task is graded on the host. Pass: --verifier {VERIFIER}" >&2
exit 1
"""
_SOLVE = '#!/bin/sh\ncp -R "$(dirname "$0")/app/." {app}\n'


def _grading(handout: Handout) -> dict[str, object]:
    """Return what the verifier needs to grade as the statement says, from any folder."""
    public, task = handout.public, handout.public.task
    request = handout.request
    settings: dict[str, Any] = dataclasses.asdict(request.settings) | {
        "dataset": request.folder or request.settings.dataset,
        "python": public.interpreter.executable,
        "secret": secret_file(request.settings.secret),
        task.name: dataclasses.asdict(request.options),
    }
    settings["integrity"] |= {"verdict": None, "trajectory": None}
    for name in ("submission", "results", "task", "instances"):
        del settings[name]
    return {
        "format_version": tables.FORMAT_VERSION,
        "task": task.name,
        "app": task.app,
        "public_data": public.dataset.public_digest,
        "settings": settings,
    }


def write_harbor_task(handout: Handout, folder: Path) -> None:
    """Write the task. The submission's folder starts empty, so that an agent that does nothing earns 0."""
    public, task = handout.public, handout.public.task
    handout.write_materials(folder / "environment" / "task", "start", task.app)
    handout.write_statement(folder, Workspace(task.app, "/task/start", "/task/", work.MAX_BYTES))
    task.submission("tuned").copy_to(folder / "solution" / "app")
    versions = packages(public.interpreter)
    texts = {
        "task.toml": _TASK.format(name=task.name, gpus=int(bool(public.options.gpu_choice))),
        GRADING: as_json(_grading(handout)).decode(),
        "environment/Dockerfile": _DOCKERFILE.format(
            python=public.interpreter.version.rpartition(".")[0],
            compilers="build-essential" if compilers(public) else "",
            app=task.app,
        ),
        # A suffix such as +cpu names a build that PyPI does not have.
        "environment/requirements.txt": "".join(
            f"{name}=={version.partition('+')[0]}\n" for name, version in versions.items()
        ),
        "tests/test.sh": _TEST,
        "solution/solve.sh": _SOLVE.format(app=task.app),
    }
    for name, text in texts.items():
        (file := folder / name).parent.mkdir(exist_ok=True)
        file.write_text(text, encoding="utf-8")
        file.chmod(0o755 if name.endswith(".sh") else 0o644)
