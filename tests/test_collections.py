"""Collections of texts as people have them. Each form must give what the plain folder gives."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from harness import searchgrade, write_beir, write_lines

from searchgrade import GradingError
from searchgrade.formats.labels import read_qrels
from searchgrade.results.summary import summary
from searchgrade.submissions import naming

ALL = {"queries": 20000, "public_queries": 200}


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def labels(folder):
    pairs = read_qrels(folder / "qrels/test.tsv").items()
    return [{"query-id": query, "corpus-id": doc, "score": 1} for query, docs in pairs for doc in docs]


def to_parquet(path, records):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.Table.from_pylist(records), path)


def as_nanobeir(folder, labels_in="qrels/train-00000-of-00001.parquet"):
    corpus, queries, qrels = lines(folder / "corpus.jsonl"), lines(folder / "queries.jsonl"), labels(folder)
    shutil.rmtree(folder)
    folder.mkdir()
    for shard, part in enumerate((corpus[:7], corpus[7:])):
        to_parquet(
            folder / f"corpus/train-0000{shard}-of-00002.parquet", [one | {"vector": [0.5]} for one in part]
        )
    to_parquet(folder / "queries/train-00000-of-00001.parquet", queries)
    to_parquet(folder / labels_in, qrels)


def as_mteb_parquet(folder):
    as_nanobeir(folder, "data/test-00000-of-00001.parquet")


def as_flat_parquet(folder):
    to_parquet(folder / "qrels.parquet", labels(folder))
    shutil.rmtree(folder / "qrels")
    for name in ("corpus", "queries"):
        to_parquet(folder / f"{name}.parquet", lines(folder / f"{name}.jsonl"))
        (folder / f"{name}.jsonl").unlink()


def with_jsonl_labels(folder):
    write_lines(folder / "qrels/test.jsonl", [one | {"score": "1"} for one in labels(folder)])
    write_lines(folder / "qrels/train.jsonl", labels(folder)[:3])
    (folder / "qrels/test.tsv").unlink()


def with_labels_as(header, row):
    def change(folder):
        rows = [row.format(*one.values()) for one in labels(folder)]
        (folder / "qrels/test.tsv").write_text("\n".join([header, *rows]))

    return change


def with_documents(change):
    return lambda folder: write_lines(folder / "corpus.jsonl", change(lines(folder / "corpus.jsonl")))


FORMS = {
    "NanoBEIR": as_nanobeir,
    "MTEB's Parquet": as_mteb_parquet,
    "flat Parquet": as_flat_parquet,
    "MTEB's JSON Lines": with_jsonl_labels,
    "another header": with_labels_as("qid\tcid\tscore", "{}\t{}\t{}"),
    "two columns": with_labels_as("query_id,doc_id", "{},{}"),
    "NaN titles": with_documents(lambda all_: [one | {"title": float("nan")} for one in all_]),
    "null texts": with_documents(lambda all_: [one | {"title": one["text"], "text": None} for one in all_]),
    "repeats": with_documents(lambda all_: all_ + all_[:2]),
    "both id keys": with_documents(
        lambda all_: [one | {"id": f"d{(at + 1) % 40}"} for at, one in enumerate(all_)]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_plain_folders_data(grader, form):
    plain, other = write_beir(grader.folder / "plain"), write_beir(grader.folder / "other")
    FORMS[form](other)
    assert (
        grader.verify("sparse", dataset=other).dataset.digest
        == grader.verify("sparse", dataset=plain).dataset.digest
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            with_documents(lambda all_: [*all_, all_[0] | {"text": "else"}]),
            "line 41: the id 'd0' came before with another text",
        ),
        (with_labels_as("qid\tdocid\tgain", "{}\t{}\t{}"), "no column is known to be the grade"),
        (lambda folder: (folder / "qrels").rename(folder / "my-labels"), "but has my-labels"),
        (lambda folder: (as_nanobeir(folder), next(folder.glob("corpus/*")).unlink()), "one of 2 parts"),
        (
            lambda folder: (as_flat_parquet(folder), (folder / "corpus.parquet").write_text("version https")),
            "git lfs pull",
        ),
    ],
)
def test_what_is_ambiguous_or_incomplete_is_named(grader, change, message):
    change(folder := write_beir(grader.folder / "words"))
    with pytest.raises(GradingError, match=message):
        grader.verify("sparse", dataset=folder)


def test_a_changed_parquet_file_is_read_again(grader):
    as_nanobeir(folder := write_beir(grader.folder / "words"))
    before = grader.grading("sparse", dataset=folder).keys["data"]
    to_parquet(next(folder.glob("queries/*")), [{"_id": "q1", "text": "NaN"}])
    assert grader.grading("sparse", dataset=folder).keys["data"] != before


def test_silent_choices_are_noted(grader):
    folder = write_beir(grader.folder / "words")
    shutil.copy(
        (folder / "qrels/test.tsv").rename(folder / "qrels/train.tsv"), folder / "qrels/validation.tsv"
    )
    assert (
        "split `train` in qrels/, and not of: validation"
        in grader.verify("sparse", dataset=folder).dataset.notes[0]
    )
    write_lines((layout := grader.folder / "layout") / "corpus.jsonl", [{"doc_id": "d", "terms": ["a", "a"]}])
    write_lines(layout / "validation/queries.jsonl", [{"query_id": "q", "terms": ["a"]}])
    (layout / "validation/qrels.tsv").write_text("q d 1")
    grader.grade("sparse", grader.submission(), {"build_cpus": 4096}, dataset=layout)
    told = summary(grader.last.folder)
    assert (
        "repeat a term, which counts only once: 1 ('d')" in told
        and "less to give than the settings ask for: build_cpus" in told
    )


def write_many_relevant(folder):
    """Four queries with 110 relevant documents each, and a fifth that repeats one."""
    write_lines(
        folder / "corpus.jsonl",
        ({"_id": f"d{row}", "text": f"topic{row % 4} note{row}"} for row in range(440)),
    )
    write_lines(folder / "queries.jsonl", ({"_id": f"q{row}", "text": f"topic{row % 4}"} for row in range(5)))
    (folder / "qrels.tsv").write_text(
        "".join(f"q{row} d{doc} 1\n" for row in range(5) for doc in range(row % 4, 440, 4))
    )
    return folder


def test_sparse_keeps_every_labelled_query_and_its_gates_follow_the_starter(grader):
    folder = write_many_relevant(grader.folder / "many")
    details = grader.grade("sparse", grader.submission(), ALL, dataset=folder)
    assert (details["status"], details["dataset"]["queries"]) == ("scored", 4)
    assert {"q0", "q4"} < {
        query["users_id"] for query in grader.verify("sparse", ALL, dataset=folder).answer_key.queries
    }
    assert details["metrics"]["starter_recall_at_100"] == pytest.approx(100 / 110)
    assert [gate["bound"] for gate in details["gates"]] == pytest.approx([0.98, 0.99 * 100 / 110])
    short = grader.submission("short", edit="for line in lines: del line['results'][98:]")
    assert grader.grade("sparse", short, ALL, dataset=folder)["reason"] == "quality_gate"
    assert (
        grader.grade("sparse", short, ALL | {"min_recall_at_100": 0.5}, dataset=folder)["status"] == "scored"
    )


def test_labels_that_the_starter_cannot_find_are_no_measurement(grader):
    folder = write_beir(grader.folder / "words")
    write_lines(
        folder / "queries.jsonl", ({"_id": f"q{row}", "text": f"w{(row + 1) % 40}"} for row in range(40))
    )
    with pytest.raises(GradingError, match=r"NDCG@10 is 0\.000, and under 0\.05"):
        grader.grade("sparse", grader.submission(), dataset=folder)


def test_without_labels_the_starters_top_10_are_taken(grader):
    (write_many_relevant(folder := grader.folder / "many") / "qrels.tsv").unlink()
    details = grader.grade("sparse", grader.submission(), dataset=folder)
    assert details["metrics"]["starter_ndcg_at_10"] == 1 and "no labels" in details["dataset"]["notes"][0]
    assert {len(grades) for grades in grader.verify("sparse", dataset=folder).answer_key.labels.values()} == {
        10
    }


def test_data_that_is_too_small_says_so_and_calibrate_fits_the_thresholds(grader):
    folder, options = write_beir(grader.folder / "words"), {"zero_credit_speedup": 4}
    run = grader.snakemake("calibrate", "tuned", options, task="sparse", dataset=folder)
    assert "This data is too small for a reward" in run.stdout and "rounds" in run.stdout, run.stderr
    file = grader.results / "sparse/words/calibrated.yaml"
    fitted, speedup = (
        yaml.safe_load(file.read_text())["sparse"],
        grader.details("sparse/words/tuned")["metrics"]["speedup"],
    )
    assert str(file) in run.stdout and fitted["zero_credit_speedup"] < fitted[
        "full_credit_speedup"
    ] == pytest.approx(speedup, 0.01)
    places = [f"results={grader.results}", f"cache={grader.cache}"]
    again = searchgrade("grade", "sparse", "tuned", "--json", "--configfile", file, "--config", *places)
    assert json.loads(again.stdout)["settings"].items() >= fitted.items(), again.stderr


def test_calibrate_fails_if_regenerations_disagree(grader, monkeypatch):
    from searchgrade.report.calibrate import calibrate

    grader.grade("dense", "tuned")
    monkeypatch.setitem(
        vars(grader.last.spec.task), "calibration", lambda *_: {"output": np.random.default_rng().random()}
    )
    with pytest.raises(GradingError, match="disagree in: output"):
        calibrate(grader.last.spec, grader.folder / "log")


def test_a_copy_of_the_answer_counts_as_the_answer(grader):
    folder = write_beir(grader.folder / "words")
    with_documents(lambda all_: [one | {"_id": f"twin-{one['_id']}"} for one in all_] + all_)(folder)
    app = grader.submission(edit="for line in lines: del line['results'][2:]")
    assert grader.grade("sparse", app, dataset=folder)["metrics"]["ndcg_at_10"] == 1
    assert {len(grades) for grades in grader.verify("sparse", dataset=folder).answer_key.labels.values()} == {
        2
    }


def test_windows_line_ends_and_pretty_printing_are_named_and_quoted(grader):
    script = grader.submission("windows") / "run.sh"
    script.write_bytes(script.read_bytes().replace(b"\n", b"\r\n"))
    assert "(CRLF): b'#!/bin/sh\\r\\n'" in grader.grade("sparse", script.parent)["message"]
    pretty = grader.submission("pretty", answer="printf '{\\n  \"query_id\": 1\\n}' >$OUT")
    assert (
        "pretty-printed, and each query must take one line): '{'" in grader.grade("sparse", pretty)["message"]
    )


def test_a_name_may_have_a_no_break_space(tmp_path):
    (sheet := tmp_path / "sheet.tsv").write_text("name\tpath\nfirst\u00a0team\tapp\n")
    assert naming.resolve({}, str(sheet))[0].name == "first\u00a0team"
