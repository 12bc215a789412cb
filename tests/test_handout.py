"""`searchgrade task`: the statement, the data, the start and check.sh."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import orjson
import psutil
import pytest
from harness import searchgrade, write_beir
from hypothesis import example, given
from hypothesis import strategies as st

from searchgrade.formats import tables
from searchgrade.handout.check import stand_ins
from searchgrade.handout.checker import COPIED
from searchgrade.harness import quality
from searchgrade.harness.output import parse
from searchgrade.store import bundle
from searchgrade.tasks import task_named


def hand_out(grader, task, options=None, name="handout", **settings):
    run = searchgrade(
        "task", task, folder := grader.folder / name, *grader.config_words(task, "tuned", options, **settings)
    )
    assert run.returncode == 0, run.stderr
    return folder


def check(folder, *app, **options):
    return subprocess.run([folder / "check.sh", *app], capture_output=True, text=True, cwd="/", **options)


@pytest.mark.parametrize("task", ["dense", "sparse", "alignment"])
def test_a_handout_works_as_it_is_agrees_with_the_grader_and_holds_nothing_hidden(grader, models, task):
    options, settings = (
        (models, {"dataset": write_beir(grader.folder / "words")}) if task == "alignment" else (None, {})
    )
    folder = hand_out(grader, task, options, **settings).rename(grader.folder / "moved elsewhere")
    prepared, files = (
        grader.verify(task, options, **settings),
        [path for path in folder.rglob("*") if not path.is_dir()],
    )
    assert all(not path.is_symlink() and path.stat().st_nlink == 1 for path in files)
    data = {
        str(path.relative_to(folder / "data")): path.read_bytes()
        for path in files
        if folder / "data" in path.parents
    }
    assert data == {name: Path(path).read_bytes() for name, path in prepared.dataset.files.items()}
    everything = b"".join(path.read_bytes() for path in files)
    for query in tables.read_rows(Path(prepared.dataset.folder, "queries.parquet")):
        assert query["content"] not in everything and query["query_id"].encode() not in everything
    assert [path.name for path in folder.glob("models/*")] == (["small"] if task == "alignment" else [])

    statement = (folder / "instruction.md").read_text()
    (line,) = re.findall(r'    ({"query_id.*"results".*)', statement)
    assert parse(
        line.encode(), [json.loads(line)["query_id"]], task_named(task).protocol.contract, orjson.loads
    )
    assert f"{prepared.dataset.queries} hidden queries" in statement and not re.search("{{|{%", statement)

    if (
        task == "alignment"
    ):  # whose start is the baseline, which takes half a minute to import torch five times
        assert (
            grader.grading(task, folder / "app").spec.submission_digest
            == task_named(task).submission("ridge").digest()
        )
        grader.submission(
            "moved elsewhere/app", run='[ -f "$BACKBONE_DIR/config.json" ] && [ -d "$INDEX_DIR" ] || exit'
        )
    checked, name = check(folder), task_named(task).headline[0]
    assert checked.returncode == 0 and "time: " in checked.stdout, checked.stdout + checked.stderr
    assert (
        f"{name}: {grader.quality(task, folder / 'app', options, split='public', **settings):.4f}"
        in checked.stdout
    )


def test_the_statement_follows_the_settings(grader):
    options = {
        "full_credit_speedup": 7.5,
        "min_ndcg_at_10": 0.5,
        "index_bytes": "3 MiB",
        "timeout_seconds": 12,
    }
    statement = (hand_out(grader, "sparse", options) / "instruction.md").read_text()
    assert all(
        text in statement for text in ("/ 7.5, 0, 1)", "NDCG@10 ≥ 0.5 ", "hold 3 MiB", "| 12 s |", "numpy 2.")
    )


def test_check_gives_the_graders_verdict_on_each_fault(grader):
    folder = hand_out(grader, "sparse", {"index_bytes": "1 MiB"})
    faults = {
        "exited with status 3": {"build": "exit 3"},
        "The index holds at least": {"build": "truncate -s 2M $DIR/large"},
        "symbolic link": {"build": "ln -s x $DIR/link"},
        "is compiled": {"build": "touch $DIR/fast.so"},
        "No output had been written": {"answer": ""},
        "result 2 repeats": {"edit": "results[1] = results[0]"},
        "is an unknown id": {"edit": "results[0]['doc_id'] = 'x'"},
        "ties go by ascending id": {"edit": "for one in results: one['score'] = 1"},
        "not JSON": {"edit": "results[0]['score'] = float('inf')"},
        "left a process running": {"run": "setsid sleep 987 &"},
    }
    for cause, parts in faults.items():
        checked = check(folder, grader.submission(**parts))
        assert checked.returncode == 1 and cause in checked.stdout, checked.stdout + checked.stderr
    assert not [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == ["sleep", "987"]]
    missed = check(folder, grader.submission(edit="for line in lines: line['results'].clear()"))
    assert missed.returncode == 0 and "0.0000, BELOW the gate of 0.89" in missed.stdout


def test_check_lets_a_service_live_between_calls_and_needs_no_package(grader):
    folder = hand_out(grader, "dense")
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", venv := grader.folder / "venv"], check=True
    )
    serves = '[ -e $DIR/pid ] || { setsid sleep 986 & echo $! >$DIR/pid; }; kill -0 $(cat $DIR/pid) && python -c "import numpy" 2>&1 | grep -q numpy || exit'
    checked = check(
        folder, grader.submission(run=serves), env={"PYTHON": f"{venv}/bin/python", "PATH": "/usr/bin:/bin"}
    )
    assert checked.returncode == 0 and "accuracy: 1.0000, passes" in checked.stdout, (
        checked.stdout + checked.stderr
    )
    assert not [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == ["sleep", "986"]]


def test_the_checks_code_is_the_graders_own_and_a_change_to_the_handout_changes_no_grading(grader):
    folder = hand_out(grader, "sparse")
    for name in COPIED:
        code = (folder / ".check/searchgrade" / name).read_bytes()
        assert code == (bundle.PACKAGE / name).read_bytes()
        ast.parse(code, feature_version=(3, 10))
    before = grader.verify("sparse").dataset
    with (folder / "data/corpus.jsonl").open("r+b") as corpus:
        corpus.write(b"spoiled")
    assert before.changed_file() is None


def test_a_folder_in_use_is_refused_and_a_failure_leaves_nothing(grader):
    (grader.submission("mine") / "notes").write_text("keep")
    assert "is not empty" in searchgrade("task", "sparse", grader.folder / "mine").stderr
    (write_beir(grader.folder / "words") / "corpus.jsonl").unlink()
    run = searchgrade(
        "task",
        "sparse",
        grader.folder / "out/new",
        *grader.config_words("sparse", "tuned", dataset=grader.folder / "words"),
    )
    assert "has no corpus" in run.stderr and not [*(grader.folder / "out").iterdir()]


def test_each_seed_gets_a_handout(grader):
    corpora = hand_out(grader, "dense", seed=[1, 2]).glob("dense-demo-[12]/data/vectors.f32")
    assert len({file.read_bytes() for file in corpora}) == 2


documents = st.sampled_from("abcdefghijklmn")


@given(
    st.dictionaries(documents, st.integers(-1, 3)).filter(lambda grades: max(grades.values(), default=0) > 0),
    st.lists(documents, unique=True),
)
def test_the_checks_measures_are_those_of_ir_measures(grades, ranking):
    names = {name: name for name in ("Success@1", "Success@3", "R@5", "R@100", "nDCG@10")}
    ours = {name: stand_ins.measure(name, grades, ranking) for name in names}
    assert ours == pytest.approx(quality.means(names, {"q": grades}, {"q": ranking}))


pieces = [
    "[",
    "]",
    "{",
    "}",
    ",",
    ":",
    '"a"',
    '"\\ud800"',
    '"\\ud83d\\ude00"',
    '"\xff"',
    '"\t"',
    "1",
    "0",
    "-",
    ".",
    "e999",
    "9" * 400,
    "NaN",
    "Infinity",
    " ",
    "\x0c",
]


@given(st.lists(st.sampled_from(pieces), max_size=4).map(lambda parts: "".join(parts).encode("latin-1")))
@example(b"\xef\xbb\xbf1")
@example("1".encode("utf-16"))
def test_the_check_reads_json_as_strictly_as_the_grader(line):
    def outcome(loads):
        try:
            return loads(line)
        except json.JSONDecodeError:
            return "refused"

    assert outcome(stand_ins.loads) == outcome(orjson.loads)


@pytest.mark.alone
def test_the_manuals_loop_runs_as_it_stands(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (bundle.ROOT / "docs/agents.md").read_text(), re.DOTALL)
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert len(re.findall(r"^[12] [12] 0.0 0.4\d* The reward is 0", run.stdout, re.MULTILINE)) == 4
