"""Users' files as they really come."""

import gzip
import json
from contextlib import suppress
from pathlib import Path

import pytest
from harness import generate_dense, generate_sparse, write_beir, write_lines
from hypothesis import given
from hypothesis import strategies as st

from searchgrade.errors import GradingError
from searchgrade.formats.jsonl import Records
from searchgrade.formats.labels import read_qrels
from searchgrade.formats.lines import MAX_LINE_CHARACTERS
from searchgrade.store import bundle
from searchgrade.submissions import naming
from searchgrade.tasks import load_settings
from searchgrade.tasks.sparse.data.prepare import terms_of

LABELS = {"1": {"д7": 2, "8": 0}, "q2": {"8": 1}}

BUNDLED = {name: bundle.SUBMISSIONS / "dense" / name for name in ("exact", "tuned")}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "file"


@pytest.mark.parametrize(
    "text",
    [
        "query-id\tcorpus-id\tscore\n1\tд7\t2\n1\t8\t0\nq2\t8\t1\n",
        "1\tд7\t2\n1\t8\t0\nq2\t8\t1",
        "\ufeffQuery-ID\tDoc-ID\tScore\r\n\r\n1\tд7\t2\r\n1\t8\t0\r\n\t\t\r\nq2\t8\t1\r\n",
        "# judged in May\n1 0 д7 2\n1  0  8  0\nq2\tQ0\t8\t1\n",
        'Labels of round 2\n\nscore;"query id";doc_id;note\n2,0;1;д7;sure\n0;1;8;\n1;"q2";8;\n',
        "qid,docid,relevance,,\r1, д7, 2.000000e+00,,\r1,8,0,,\rq2,8,1,,\rq2,8,1,,\r",
    ],
)
def test_qrels_in_any_usual_form(file, text):
    file.write_text(text, newline="")
    assert read_qrels(file) == LABELS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"q\td\t1\nq\te\n", "line 2: the grade is ''"),
        (b"q\td\t1\n\nq\te\t0.5\n", "line 3: the grade is '0.5'"),
        (b"q\td\t1\nq\te\t1\t1\n", "line 2: there are 4 columns"),
        (b"q\td\t1\nq\td\t2\n", "line 2: an earlier line gives"),
        (b"q\td\t1\nquery-id\tdoc-id\tscore\n", "line 1: this is a label"),
        (b"q Q0 d 1 0.5 run\n", "line 1: expected the header"),
        (b"q\td\t1\nq\tcaf\xe9\t1\n", "line 2: this is not UTF-8"),
        ("q\td\t1\n".encode("utf-16"), "line 1: this is not UTF-8"),
    ],
)
def test_bad_qrels_are_named_by_file_and_line(file, content, message):
    file.write_bytes(content)
    with pytest.raises(GradingError) as caught:
        read_qrels(file)
    assert f"{file}, {message}" in str(caught.value)


names = st.text("abcд7_-.:#", min_size=1, max_size=5).map("i{}".format)


@given(
    st.dictionaries(names, st.dictionaries(names, st.integers(-1, 4), min_size=1), min_size=1),
    st.sampled_from("\t;, "),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from([[], [("query-id", "corpus-id", "score")]]),
)
def test_qrels_read_back_as_written(file, labels, separator, end, header):
    rows = [*header, *((query, doc, str(grade)) for query in labels for doc, grade in labels[query].items())]
    file.write_text(end.join(map(separator.join, rows)), newline="")
    assert read_qrels(file) == labels


pieces = [
    b"\t",
    b"\n",
    b" ",
    b",",
    b'"',
    b"1",
    b"q",
    b"#",
    b"\r",
    b"\xff",
    b"\0",
    b"{",
    b"}",
    b"[",
    b'"id":',
    b"name\tpath\n",
    b"qid\tdoc\trel\n",
]


@given(st.lists(st.sampled_from(pieces)).map(b"".join) | st.binary())
def test_readers_give_a_result_or_a_message_for_any_bytes(file, content):
    file.write_bytes(content)
    for read in (
        read_qrels,
        lambda path: Records(path, ("id",)).read_ids(),
        lambda path: naming.resolve(BUNDLED, str(path)),
    ):
        with suppress(GradingError):
            assert all(read(file))


@pytest.mark.parametrize("depth", [300, 5000])
def test_deeply_nested_json_is_refused_by_file_and_line(grader, depth):
    folder = write_beir(grader.folder / "data")
    with (folder / "corpus.jsonl").open("a") as corpus:
        print(f'{{"_id": "deep", "text": "a", "more": {"[" * depth}{"]" * depth}}}', file=corpus)
    with pytest.raises(GradingError, match=r"corpus.jsonl, line 41: .*(levels deep|depth limit)"):
        grader.verify("sparse", dataset=folder)


def test_an_endless_line_is_refused(tmp_path):
    (path := tmp_path / "corpus.jsonl.gz").write_bytes(gzip.compress(b"[" * 2 * MAX_LINE_CHARACTERS, 1))
    with pytest.raises(GradingError, match="line 1: a line may have at most"):
        Records(path, ("id",)).read_ids()


def layout_of(grader, task):
    """A folder in the task's layout, and a name with a space."""
    folder, sizes = grader.folder / "my data", {"public": 2, "hidden": 3, "seed": 0}
    if task == "dense":
        return generate_dense(folder, rows=60, dimension=8, **sizes)
    return generate_sparse(folder, documents=400, **sizes)


def as_windows_saves_it(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))


def gzipped(path):
    path.with_name(f"{path.name.upper()}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


@pytest.mark.parametrize("task", ["dense", "sparse"])
@pytest.mark.parametrize("save", [as_windows_saves_it, gzipped])
def test_a_layout_saved_another_way_gives_submissions_the_same_bytes(grader, task, save):
    folder = layout_of(grader, task)
    clean = grader.verify(task, dataset=folder).dataset
    assert all(
        Path(path).is_relative_to(folder)
        for name, path in clean.files.items()
        if name.endswith((".f32", ".jsonl"))
    )
    for path in [path for path in folder.rglob("*.*") if path.suffix != ".f32"]:
        save(path)
    assert grader.verify(task, dataset=folder).dataset.digest == clean.digest


def test_numeric_ids_become_strings_and_query_7_may_have_document_7(grader):
    folder = grader.folder / "numbers"
    write_lines(folder / "corpus.jsonl", ({"doc_id": row, "terms": [row, row, "шум"]} for row in range(9)))
    write_lines(folder / "validation" / "queries.jsonl", [{"query_id": 7, "terms": [7]}])
    (folder / "validation" / "qrels.tsv").write_text("7 0 7 1\n")
    details = grader.grade("sparse", grader.submission(), dataset=folder)
    assert (details["metrics"]["ndcg_at_10"], details["dataset"]["split"]) == (1, "public")


@pytest.mark.parametrize(
    ("task", "name", "line", "cause"),
    [
        ("sparse", "corpus.jsonl", '{"doc_id": "x", "terms": [', "not one JSON object"),
        ("sparse", "corpus.jsonl", '{"doc_id": "x", "terms": "a b"}', "must be a list"),
        ("sparse", "corpus.jsonl", '{"doc_id": 1.5, "terms": []}', "must be a whole number or a string"),
        ("sparse", "corpus.jsonl", None, "is also on line 1"),
        ("sparse", "hidden/qrels.tsv", "q\td\thigh", "the grade is 'high'"),
        ("dense", "metadata.jsonl", '{"row_id": 5, "doc_id": "x"}', "must be 2"),
        ("dense", "hidden/ground_truth.jsonl", '{"query_id": "x"}', "no `relevant_doc_ids`"),
    ],
)
def test_a_malformed_line_is_named(grader, task, name, line, cause):
    path = layout_of(grader, task) / name
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:2], line or lines[0], *lines[3:]]))
    with pytest.raises(GradingError, match=f"{name}, line 3: .*{cause}"):
        grader.verify(task, dataset=grader.folder / "my data")


@pytest.mark.parametrize(("tail", "cause"), [(b"", "has 1,916 bytes"), (b"\0\0\xc0\x7f", "row 59 .* NaN")])
def test_bad_dense_vectors_are_named(grader, tail, cause):
    path = layout_of(grader, "dense") / "vectors.f32"
    path.write_bytes(path.read_bytes()[:-4] + tail)
    with pytest.raises(GradingError, match=cause):
        grader.verify("dense", dataset=path.parent)


def test_a_missing_document_or_label_is_reported_and_spares_the_other_queries(grader):
    path = layout_of(grader, "dense") / "hidden" / "ground_truth.jsonl"
    first, second, _ = map(json.loads, path.read_text().splitlines())
    write_lines(path, [first, second | {"relevant_doc_ids": ["gone"]}])
    details = grader.grade("dense", grader.submission(), dataset=path.parents[1])
    assert (details["reward"], details["dataset"]["queries"]) == (1, 1)
    assert (
        "'gone'" in details["dataset"]["notes"][0] and "want of a label: 2" in details["dataset"]["notes"][1]
    )


def test_a_split_is_hidden_only_if_it_is_not_also_public(grader):
    folder = layout_of(grader, "dense")
    moved = (folder / "hidden").rename(grader.folder / "secret")
    splits = [
        grader.verify("dense", dataset=folder, hidden=hidden).dataset.split
        for hidden in (None, moved, folder / "validation")
    ]
    assert splits == ["public", "hidden", "public"]


def test_beir_is_imported_for_sparse_with_disjoint_splits(grader):
    details = grader.grade("sparse", "tuned", dataset=write_beir(grader.folder / "words"))
    assert (
        details["status"] == "scored" and "6 are public and 12 are hidden" in details["dataset"]["notes"][0]
    )
    assert (details["dataset"]["split"], details["dataset"]["queries"]) == ("hidden", 12)


def test_beir_is_encoded_once_for_dense_and_keeps_what_exact_search_finds(grader, tmp_path):
    import tiny_models

    folder, options = write_beir(tmp_path / "words"), {"encoder": tiny_models.bert(tmp_path / "model")}
    details = grader.grade("dense", grader.submission(), options, dataset=folder)
    assert details["reward"] == 1 and "of the 40 queries" in details["dataset"]["notes"][0]
    vectors = Path(grader.verify("dense", options, dataset=folder).dataset.files["vectors.f32"])
    written = vectors.stat().st_mtime_ns
    assert grader.verify("dense", options, dataset=folder, seed=5).dataset.files["vectors.f32"] == str(
        vectors
    )
    assert vectors.stat().st_mtime_ns == written


def test_terms_of_other_scripts():
    assert terms_of("Straße, हिन्दी 検索x2") == ["strasse", "हिन्दी", "検", "索", "x2"]


def test_a_sheet_names_its_submissions_relative_to_itself(tmp_path):
    (sheet := tmp_path / "sheet.tsv").write_text(
        "Entries\r\n\r\nPath;Name;Verdict\r\na/app;Ånn;v.json\r\n;;\r\nexact;plain\r\n"
    )
    first, second = naming.resolve(BUNDLED, str(sheet))
    assert (first.name, first.path, first.verdict) == ("Ånn", tmp_path / "a" / "app", tmp_path / "v.json")
    assert second.is_bundled and second.verdict is None


@pytest.mark.parametrize("row", ["../up\tx", "a\ty", "b\t"])
def test_a_bad_row_of_a_sheet_is_named(tmp_path, row):
    (sheet := tmp_path / "sheet.tsv").write_text(f"name\tpath\na\tx\n{row}\n")
    with pytest.raises(GradingError, match="line 3"):
        naming.resolve(BUNDLED, str(sheet))


def test_folders_of_one_name_get_names_of_their_own():
    found = naming.resolve(BUNDLED, ("/x/a/app", "/x/b/app", "/y/b/app", "/x/tuned", "tuned", "/x/a/app"))
    assert [one.name for one in found] == ["a-app", "x-b-app", "y-b-app", "x-tuned", "tuned"]


def test_nested_settings_arrive_as_strings_and_keep_the_other_defaults():
    _, dense = load_settings(
        {"dense": {"rounds": "1", "documents": "null", "index_bytes": "1 MiB", "encoder": "a/b"}}, "dense"
    )
    assert (dense.rounds, dense.documents, dense.index_bytes, dense.encoder.model) == (
        1,
        None,
        1 << 20,
        "a/b",
    )
    assert dense.memory_bytes == 512 << 20


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"dense": {"round": "1"}}, "dense.round: there is no such setting"),
        ({"datset": "demo"}, "datset: there is no such setting"),
        ({"sparse": {"rounds": "0"}}, "sparse.rounds"),
        ({"dense": {"min_accuracy": "nan"}}, "dense.min_accuracy"),
        ({"alignment": {"gpu": {"device": "0", "count": "1"}}}, "not both"),
    ],
)
def test_bad_settings_are_named(config, message):
    with pytest.raises(GradingError, match=message):
        load_settings(config, "dense")
