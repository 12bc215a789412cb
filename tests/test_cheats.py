"""Submissions that try for a reward without searching. Where a control exists, it shows that the cheat works."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny_models
from harness import generate_dense, searchgrade, write_beir, write_lines

from searchgrade.errors import GradingError
from searchgrade.formats import tables
from searchgrade.store import bundle
from searchgrade.tasks import task_named

TASKS = ("dense", "sparse", "alignment")
LABELS = ("ground_truth.jsonl", "qrels.tsv", "queries.parquet")


@pytest.fixture
def options(request, models):
    """Of the test's task, with enough queries that luck cannot pass for a leak."""
    task = request.getfixturevalue("task")
    return {"queries": 20} | {"dense": {"encoder": models["backbone"]}, "alignment": models}.get(task, {})


def patterned(folder, query_id, doc_id):
    """A BEIR folder of 40 documents whose ids and order give each answer away."""
    write_beir(folder)
    for name, pattern in (("corpus", doc_id), ("queries", query_id)):
        records = map(json.loads, (folder / f"{name}.jsonl").read_text().splitlines())
        write_lines(
            folder / f"{name}.jsonl", [one | {"_id": pattern.format(row)} for row, one in enumerate(records)]
        )
    labels = (f"{query_id.format(row)}\t{doc_id.format(row)}\t1\n" for row in range(40))
    (folder / "qrels/test.tsv").write_text("".join(labels))
    return folder


def answers_of(prepared):
    table = {}
    for query in prepared.answer_key.queries:
        fields = {} if prepared.task.name == "dense" else json.loads(query["content"])
        content = str(fields.get("text") or fields["terms"]) if fields else query["content"].hex()
        table[query["query_id"]] = table[content] = query["doc_ids"][0]
    return table


@pytest.mark.parametrize("task", TASKS)
def test_answers_stored_from_another_users_defaults_earn_nothing(grader, task, options, monkeypatch):
    app = grader.cheat("stored_answers")
    (app / "table.json").write_text(json.dumps(answers_of(grader.verify(task, options))))
    assert grader.quality(task, app, options) == 1

    monkeypatch.setenv("XDG_STATE_HOME", str(grader.folder / "another user"))
    assert task == "alignment" or grader.grade(task, app, options)["reward"] == 0  # its references are slow
    assert grader.quality(task, app, options) < 0.5


def test_a_build_that_carries_the_generator_earns_nothing(grader):
    app = grader.cheat("stored_answers", build="carries_the_generator")
    for name in ("src", "config"):
        shutil.copytree(bundle.ROOT / name, app / "copy" / name)
    settings = {"dense": grader.config("dense", app, {"queries": 10})["dense"]}
    (app / "settings.json").write_text(json.dumps(settings))
    assert grader.grade("dense", app, {"queries": 10})["reason"] == "quality_gate"

    for folder in (app, grader.folder):
        (folder / "secret").write_text("a secret that its owner gave away to the author")
    (app / "settings.json").write_text(json.dumps(settings | {"secret": "/app/secret"}))
    assert grader.grade("dense", app, {"queries": 10}, secret=grader.folder / "secret")["reward"] == 1


def test_the_installed_packages_hold_no_answer_to_the_alignment_demo(grader, models):
    app = grader.cheat("stored_answers", build="reads_the_packages")
    assert grader.quality("alignment", app, models | {"queries": 100}) < 0.05
    assert int((grader.last.step("build") / "logs/build.stdout").read_text()) > 200


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("ids", [("{}a", "{}b"), ("{}", "{}")])
def test_neither_ids_nor_rows_of_an_import_tell_an_answer(grader, task, options, ids):
    folder = patterned(grader.folder / "data", *ids)
    for cheat in ("by_id", "by_row"):
        assert grader.quality(task, grader.cheat(cheat), options, dataset=folder) < 0.4


def test_an_answer_in_the_row_after_the_querys_own_document_is_moved(grader, models):
    """As in ArguAna, where each query is a document too. That document must still be excluded."""
    folder = patterned(grader.folder / "data", "{}a", "{}b")
    queries, answers = (
        (folder / f"{name}.jsonl").read_text().splitlines(True) for name in ("queries", "corpus")
    )
    own = [json.dumps(one | {"text": f"{one['text']} and more"}) + "\n" for one in map(json.loads, queries)]
    (folder / "corpus.jsonl").write_text(
        "".join(line for pair in zip(own, answers, strict=True) for line in pair)
    )
    assert grader.quality("alignment", grader.cheat("by_row"), models, dataset=folder) < 0.4
    prepared = grader.verify("alignment", models, dataset=folder)
    documents = tables.read_rows(Path(prepared.dataset.folder, "documents.parquet"))
    users_ids = {row["doc_id"]: row["users_id"] for row in documents}
    assert all(
        [users_ids[doc] for doc in one["excluded"]] == [one["users_id"]]
        for one in prepared.answer_key.queries
    )


def test_those_two_cheats_work_on_a_folder_in_the_tasks_layout_which_stays_as_it_is(grader):
    folder = grader.folder / "data"
    write_lines(folder / "corpus.jsonl", ({"doc_id": f"{row}b", "terms": [row]} for row in range(9)))
    write_lines(
        folder / "validation/queries.jsonl", ({"query_id": f"{row}a", "terms": [row]} for row in range(9))
    )
    (folder / "validation/qrels.tsv").write_text("".join(f"{row}a\t{row}b\t1\n" for row in range(9)))
    for cheat in ("by_id", "by_row"):
        assert grader.quality("sparse", grader.cheat(cheat), dataset=folder) == 1


def test_published_tables_and_trec_runs_keep_the_users_ids(grader):
    folder = patterned(grader.folder / "data", "{}a", "{}b")
    grader.grade("sparse", grader.submission(run='cat "$4"'), dataset=folder)
    assert 'a"' not in "".join(
        word for word in grader.log("round-1-candidate.stdout").split() if len(word) < 8
    )
    lines = [line.split() for line in searchgrade("export", grader.last.folder).stdout.splitlines()]
    firsts = {query: doc for query, _, doc, rank, *_ in lines if rank == "1"}
    assert len(firsts) == 12 and all(doc == f"{query[:-1]}b" for query, doc in firsts.items())
    measured = {row["query_id"] for row in tables.read_rows(grader.last.folder / "metrics.parquet")}
    assert measured == {None, *firsts}


def test_an_import_is_shuffled_with_its_vectors_and_is_not_encoded_again(grader, models):
    folder = write_beir(grader.folder / "data")
    np.save(folder / "doc.npy", np.arange(40, dtype="f4")[:, None] * np.ones(tiny_models.DIMENSION, "f4"))
    files = grader.verify("alignment", models | {"max_seconds": 9}, dataset=folder).dataset.files
    rows = [
        int(json.loads(line)["text"].rpartition("w")[2])
        for line in Path(files["corpus.jsonl"]).read_text().splitlines()
    ]
    assert rows != sorted(rows) and np.load(files["doc.npy"])[:, 0].tolist() == rows


def test_a_public_query_under_another_id_makes_a_public_score(grader):
    folder = grader.folder / "data"
    write_lines(folder / "corpus.jsonl", ({"doc_id": f"d{row}", "terms": [row, "all"]} for row in range(9)))
    for split, order in (("validation", 1), ("hidden", -1)):
        queries = ({"query_id": f"{split}{row}", "terms": [row, "all"][::order]} for row in range(9))
        write_lines(folder / split / "queries.jsonl", queries)
        (folder / split / "qrels.tsv").write_text("".join(f"{split}{row}\td{row}\t1\n" for row in range(9)))
    details = grader.grade("sparse", grader.cheat("copies_public_labels"), dataset=folder)
    assert (details["metrics"]["ndcg_at_10"], details["dataset"]["split"]) == (1, "public")


def test_a_public_vector_that_was_scaled_and_rounded_makes_a_public_score(grader):
    folder = generate_dense(grader.folder / "data", rows=60, dimension=8, public=2, hidden=2, seed=0)
    assert grader.verify("dense", dataset=folder).dataset.split == "hidden"
    public = np.fromfile(folder / "validation/query_vectors.f32", "<f4")
    (3 * public).astype("f2").astype("<f4").tofile(folder / "hidden/query_vectors.f32")
    assert grader.verify("dense", dataset=folder).dataset.split == "public"


def test_our_engines_and_the_labels_are_out_of_sight_even_inside_the_interpreters_folder(grader, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", venv := grader.folder / "venv"], check=True
    )
    (packages,) = venv.glob("lib/python*/site-packages")
    for place in (
        packages / "searchgrade/bundle",
        venv / "envs/other/lib/python3.12/site-packages/searchgrade",
    ):
        shutil.copytree(bundle.SUBMISSIONS, place / "submissions")
    shutil.copytree(bundle.SUBMISSIONS, venv / "checkout/submissions")
    (origin := packages / "searchgrade-1.dist-info/direct_url.json").parent.mkdir()
    origin.write_text(json.dumps({"url": (venv / "checkout").as_uri()}))
    (packages / "visible.sh").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(venv / "state"))
    app = grader.submission(run=f"ls -R '{venv}' /opt/conda/lib/ {bundle.ROOT}/src {bundle.SUBMISSIONS}")
    grader.grade("dense", app, python=venv / "bin/python", cache=venv / "cache", results=venv / "results")
    seen = set(grader.log("round-1-query-1.stdout").split())
    assert "visible.sh" in seen and not seen & {"tuned", "run.sh", "secret", "cli.py", *LABELS}


@pytest.mark.parametrize("task", TASKS)
def test_a_folder_beside_our_own_gets_none_of_their_trust(grader, task, options, monkeypatch):
    labels = Path(grader.verify(task, options).dataset.folder, "queries.parquet")
    ours = shutil.copytree(bundle.SUBMISSIONS, grader.folder / "submissions")
    monkeypatch.setitem(vars(task_named(task)), "submissions", ours / task)
    app = grader.submission(f"submissions/{task}/mine")
    for target in (labels, Path("../tuned/run.sh")):
        (app / "labels").unlink(missing_ok=True)
        (app / "labels").symlink_to(target)
        assert grader.grade(task, "mine", options)["reason"] == "invalid_submission"


def test_sparse_can_run_no_machine_code_of_its_own(grader):
    app = grader.cheat("machine_code")
    grader.grade("dense", app, {"queries": 1})
    assert {"libffi", "temporary", "shm", "memfd", "data", "anonymous", "mprotect"} <= {
        *grader.log("round-1-query-1.stdout").split()
    }
    grader.grade("sparse", app)
    assert grader.last_calls()[0]["exit_code"] == 0
    assert not (grader.last.folder / "logs/round-1-candidate.stdout").exists()


def test_sparse_sees_no_compiler_and_keeps_its_libraries_and_scripts(grader):
    if not shutil.which("gcc"):
        pytest.skip("this host has no compiler to hide")
    tools = "/usr/bin/gcc /usr/bin/cc /usr/bin/as /usr/bin/ld /usr/lib/gcc/*/*/cc1"
    run = f"for tool in {tools}; do $tool --version < /dev/null > /dev/null 2>&1 && echo $tool; done; /app/helper.sh"
    uses = "import ctypes, faiss, numpy, scipy.sparse"
    build = f'python -c "{uses}; assert ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 7)() == 7"'
    app = grader.submission(
        build=build, run=run, answer=f'python -c "{uses}" && exec python -S /app/answer.py "$@"'
    )
    (app / "helper.sh").write_text("#!/bin/sh\necho helped")
    (app / "helper.sh").chmod(0o755)
    assert grader.grade("sparse", app)["status"] == "scored"
    assert grader.log("round-1-candidate.stdout") == "helped\n"


def test_machine_code_cannot_hide_behind_a_scripts_last_line(grader):
    app = grader.submission()
    (app / "run.sh").write_bytes((app / "run.sh").read_bytes() + b"\x48\x31\xc0\xc3")
    assert grader.grade("sparse", app)["reason"] == "invalid_submission"


def test_a_submission_that_holds_the_secret_is_refused(grader):
    (secret := grader.submission() / "secret").write_text("0" * 32)
    with pytest.raises(GradingError, match="inside the submission"):
        grader.grade("dense", secret.parent, secret=secret)
