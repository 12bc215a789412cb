"""The output validator."""

import json
from contextlib import suppress

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchgrade.errors import Rejection
from searchgrade.harness.output import MAX_LINE_BYTES, check_documents, parse
from searchgrade.tasks.dense.protocol import CONTRACT as DENSE
from searchgrade.tasks.sparse.protocol import CONTRACT as SPARSE

ROWS = {"c": 0, "b": 1, "a": 2, "d": 3}
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from([*ROWS, "q"])
    | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["query_id", "results", "doc_id", "score"]), inner)
    ),
)


def line(*hits, query="q"):
    return (
        json.dumps(
            {"query_id": query, "results": [{"doc_id": doc, "score": score} for doc, score in hits]}
        ).encode()
        + b"\n"
    )


def validate(content, contract=DENSE, queries=("q",)):
    rankings = parse(content, queries, contract, orjson.loads)
    for ranking in rankings:
        check_documents(ranking, ROWS, contract)
    return [ranking.doc_ids for ranking in rankings]


GOOD = line(("a", 3), ("b", 2), ("c", 1))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (line(("a", 3), ("a", 3), ("a", 3)), "result 2 repeats 'a'"),
        (line(("a", 3), ("b", 2), ("z", 1)), "'z' is an unknown id"),
        (line(("a", 3), ("b", 2), (7, 1)), "result 3 has 7 for `doc_id`"),
        (line(("a", 3), ("b", 2)), "2 results, and exactly 3"),
        (line(("a", 3), ("b", 2), ("c", 1), ("d", 0)), "4 results, and exactly 3"),
        (line(("a", float("nan")), ("b", 2), ("c", 1)), "NaN"),
        (line(("a", 3), ("b", 2), ("c", True)), "True for `score`"),
        (line(("a", 3), ("b", 2), ("c", "1")), "'1' for `score`"),
        (GOOD.replace(b": 3", b": 1e999"), "not JSON"),
        (line(("a", 1), ("b", 2), ("c", 0)), "increases at result 2"),
        (line(("a", 1), ("b", 1), ("c", 0)), "ties go in corpus order"),
        (line(("a", 3), ("b", 2), ("c", 1), query="other"), "expected query 'q', found 'other'"),
        (b"", "ends before query 'q'"),
        (b"\n" + GOOD, "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b"\xff\n", "not JSON"),
        (b" " * MAX_LINE_BYTES + GOOD, "at most 1,048,576 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_line(second, cause):
    with pytest.raises(Rejection) as caught:
        validate(GOOD + second, queries=("q", "q"))
    assert caught.value.message.startswith("Output line 2: ") and cause in caught.value.message


def test_the_submitted_order_stands_for_close_scores():
    for contract in (DENSE, SPARSE):
        assert validate(line(("d", 1 + 1e-9), ("a", 1), ("b", 0)), contract) == [["d", "a", "b"]]


def test_sparse_scores_within_1e_12_tie_by_ascending_id():
    assert validate(line(("a", 1), ("b", 1 + 5e-13)) + line(), SPARSE, ("q", "q")) == [["a", "b"], []]
    with pytest.raises(Rejection, match="ascending id"):
        validate(line(("b", 1 + 5e-13), ("a", 1)), SPARSE)


@given(st.dictionaries(st.sampled_from([*ROWS]), st.integers(-2, 2).map(float)), st.randoms())
def test_exactly_the_sorted_order_is_valid(scores, random):
    ordered = sorted(scores.items(), key=lambda hit: (-hit[1], hit[0]))
    assert validate(line(*ordered), SPARSE) == [[doc for doc, _ in ordered]]
    if (shuffled := random.sample(ordered, len(ordered))) != ordered:
        with pytest.raises(Rejection):
            validate(line(*shuffled), SPARSE)


@given(
    values.map(lambda value: json.dumps(value).encode())
    | st.lists(st.tuples(values, values), max_size=4).map(lambda hits: line(*hits))
    | st.tuples(st.integers(0, len(GOOD)), st.integers(0, 4), st.binary(max_size=4)).map(
        lambda cut: GOOD[: cut[0]] + cut[2] + GOOD[cut[0] + cut[1] :]
    )
)
def test_any_output_is_rejected_or_is_what_a_plain_reader_sees(content):
    with suppress(Rejection):
        (doc_ids,) = validate(content)
        assert doc_ids == [result["doc_id"] for result in json.loads(content)["results"]]
        assert len(set(doc_ids) & ROWS.keys()) == 3
