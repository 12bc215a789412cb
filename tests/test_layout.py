"""The seams of the code: a task is one package, shared code names none, and imports go one way."""

import ast
import graphlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from harness import searchgrade

from searchgrade.formats import tables
from searchgrade.store import bundle
from searchgrade.tasks import task_names

FOURTH = Path(__file__).with_name("fourth_task")


def unit(parts):
    """The package of a module beneath searchgrade, where each task is one of its own."""
    return (
        ".".join(parts[:2]) if parts[0] == "tasks" and parts[1:2] and parts[1] in task_names() else parts[0]
    )


def modules():
    for file in bundle.PACKAGE.rglob("*.py"):
        yield unit(file.relative_to(bundle.PACKAGE).with_suffix("").parts), file


def test_no_package_imports_one_that_imports_it():
    imports = defaultdict(set)
    for own, file in modules():
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom | ast.Import):
                names = (
                    f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                    for alias in node.names
                )
                imports[own] |= {
                    unit(name[1:] or ["__init__"]) for name in names if name[0] == "searchgrade"
                } - {own}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # which raises CycleError
    assert order.index("sandbox") < order.index("harness") < order.index("tasks") < order.index("steps")


def test_shared_code_names_no_task():
    shared = [file for own, file in modules() if not own.startswith("tasks.")]
    shared += [
        *bundle.PACKAGE.glob("report/templates/*"),
        bundle.SNAKEFILE,
        *bundle.ROOT.glob("workflow/rules/*"),
    ]
    words = re.compile(rf"\b({'|'.join(task_names())}|starter|ridge|teacher)\b", re.IGNORECASE)
    assert len(shared) > 80 and not [
        (file.name, found) for file in shared for found in words.findall(file.read_text())
    ]


def test_a_task_from_another_package_gets_its_target_its_leaderboard_and_grade(tmp_path):
    source, site = shutil.copytree(FOURTH, tmp_path / "source"), tmp_path / "site"
    install = [
        "install",
        "--quiet",
        "--no-index",
        "--no-build-isolation",
        "--disable-pip-version-check",
        "--target",
    ]
    subprocess.run([sys.executable, "-m", "pip", *install, site, source], check=True)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    calm = 'anagrams={"disturbance": "keep"}'

    graded = searchgrade("grade", "anagrams", "scan", "--json", "--config", calm, **options)
    assert 0 < json.loads(graded.stdout)["reward"] < 1, graded.stderr
    run = searchgrade("run", "reward_anagrams", "leaderboard", "--config", calm, **options)
    assert "anagrams / demo / tuned: reward 1.0000" in run.stdout, run.stderr
    rows = tables.read_rows(tmp_path / "results/leaderboard.parquet")
    assert [(row["rank"], row["submission"], row["reward_low"] < 1) for row in rows] == [
        (1, "tuned", False),
        (2, "scan", True),
    ]


def test_mypy_checks_the_seam_between_a_task_and_the_harness(tmp_path):
    code = (FOURTH / "anagrams/__init__.py").read_text()
    (tmp_path / "right.py").write_text(code)
    wrong = code.replace("score=score,", "score=other.score,").replace("options.words", "options.wordz")
    (tmp_path / "wrong.py").write_text(f"from searchgrade.tasks.sparse import score as other\n{wrong}")
    command = [sys.executable, "-m", "mypy", tmp_path / "right.py", tmp_path / "wrong.py"]
    errors = [
        line
        for line in subprocess.run(
            command, cwd=bundle.ROOT, capture_output=True, text=True
        ).stdout.splitlines()
        if ": error:" in line
    ]
    assert len(errors) == 2 and all("wrong.py" in line for line in errors), errors
    assert '"wordz"' in errors[0] and 'Argument "score"' in errors[1]
