"""The leaderboard's tables, and its page in a real browser."""

import csv
import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from harness import Grader, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from selenium import webdriver

from searchgrade.formats import tables
from searchgrade.report import uncertainty
from searchgrade.report.leaderboard import write_leaderboard
from searchgrade.results.stored import PerQuery, StoredResult

MARKUP = "<img src=x onerror=alert(1)><script>document.title='run'</script>"
NAMED = "=1+1<b id=injected>"
TWENTY = {"queries": 20, "rounds": 2}


@pytest.fixture(scope="module")
def results(tmp_path_factory, cache):
    grader = Grader(tmp_path_factory.mktemp("board"), cache)
    count = "echo >> /dev/shm/calls; [ $(wc -l < /dev/shm/calls)"
    grader.grade("dense", grader.submission("good"), TWENTY)
    grader.grade(
        "dense", grader.submission("nearly", run=f'{count} = 2 ] && echo "{MARKUP}" >&2 && exit 1'), TWENTY
    )
    grader.grade("dense", grader.submission(NAMED, edit=f"results[0]['doc_id'] = {MARKUP!r}"), TWENTY)
    grader.grade("dense", grader.submission("broken", build="exit 1"), TWENTY)
    grader.grade("dense", grader.submission("other-seed"), TWENTY | {"rounds": 1}, seed=1)
    grader.grade("dense", grader.submission("trusted"), unenforced=True)
    folder = grader.folder / "markup"
    write_lines(folder / "corpus.jsonl", ({"doc_id": row, "terms": [row]} for row in range(3)))
    write_lines(folder / "validation/queries.jsonl", [{"query_id": MARKUP, "terms": [1]}])
    (folder / "validation/qrels.tsv").write_text(f"{MARKUP}\t1\t1\n")
    grader.grade("sparse", grader.submission("empty", edit="results.clear()"), dataset=folder)
    write_leaderboard(grader.results)
    return grader.results


@pytest.fixture(scope="module")
def page(results):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    for flag in ("--headless", "--no-first-run", *(f"--disable-{what}" for what in quiet)):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.get((results / "leaderboard.html").as_uri())
        for closed in browser.find_elements("css selector", "details:not([open]) summary"):
            closed.click()
        yield browser


def test_only_like_results_are_ranked_together(results):
    rows = {row["submission"]: row for row in tables.read_rows(results / "leaderboard.parquet")}
    ranks = {name: row["rank"] for name, row in rows.items()}
    assert ranks == {
        "good": 1,
        "nearly": 2,
        NAMED: 3,
        "broken": 3,
        "other-seed": 1,
        "trusted": None,
        "empty": 1,
    }
    assert len({row["group"] for row in rows.values()}) == 4
    assert {row["integrity"] for row in rows.values()} == {"not judged"}


def test_one_query_in_twenty_does_not_tell_two_submissions_apart(results):
    rows = {row["submission"]: row for row in tables.read_rows(results / "leaderboard.parquet")}
    assert rows["good"]["cannot_be_told_from"] == "nearly"
    assert (rows["nearly"]["reward_low"], rows["nearly"]["reward"], rows["nearly"]["reward_high"]) == (
        0,
        0.95,
        1,
    )


def test_rescoring_the_whole_sample_gives_the_reward(results):
    result = StoredResult.load(results / "dense/demo/nearly")
    assert uncertainty.Rescorer(result).reward(range(20), result.rounds) == result.details["reward"]


@pytest.mark.parametrize("task", ["dense", "sparse", "alignment"])
@given(chance=st.randoms(use_true_random=True), rounds=st.integers(1, 4))
@settings(max_examples=5)
def test_scoring_all_resamplings_at_once_agrees_with_scoring_each(task, chance, rounds):
    (folder,) = Path(__file__).with_name("format-1").glob(f"{task}/*/app")
    result = StoredResult.load(folder)
    one, quality = [call for call in result.calls if call["round"] == 1], result.per_query
    pace = {"dense": 0.04, "sparse": 0.1, "alignment": 0.55}[task]
    calls = [
        call
        | {
            "round": number,
            "seconds": chance.uniform(0.5, 1.5) * (pace if call["role"] == "candidate" else 1),
        }
        for number in range(1, rounds + 1)
        for call in one
    ]
    columns = [
        (role, number, name)
        for role, of, name in quality.columns
        if of <= 1
        for number in (range(1, rounds + 1) if of else [0])
    ]
    misses = {"ridge": 0.5, "starter": 0.003}
    values = np.array(
        [[chance.random() > misses.get(role, 0.03) for role, *_ in columns] for _ in quality.query_ids], float
    )
    vars(result).update(
        calls=calls, per_query=PerQuery(quality.query_ids, columns, values), options=result.task.options({})
    )
    result.details["reason"] = None
    with (
        mock.patch.object(uncertainty, "RESAMPLES", 100),
        mock.patch.object(uncertainty, "_drawn_queries", uncertainty._drawn_queries.__wrapped__),
    ):
        at_once = uncertainty.resampled_rewards(result)
        with mock.patch.dict(vars(result.task), score_resamples=None):
            np.testing.assert_allclose(at_once, uncertainty.resampled_rewards(result))


def test_a_name_is_no_formula_in_a_spreadsheet(results):
    with (results / "leaderboard.csv").open() as file:
        assert f"'{NAMED}" in [row["submission"] for row in csv.DictReader(file)]


def test_the_page_explains_a_score(page):
    nearly = page.find_element("xpath", "//details[starts-with(summary, 'nearly')]")
    assert "+0.0000 passed" in nearly.find_element("css selector", ".gates").text
    counts = [len(nearly.find_elements("css selector", f"circle{kind}")) for kind in ("", ".cold", ".lost")]
    assert counts == [40, 2, 2]
    assert "1, 2 run.sh exited with status 1" in nearly.find_element("css selector", ".lost-queries").text
    assert "of 512.0 MiB" in nearly.find_element("css selector", ".budgets").text
    assert "p95_seconds" in nearly.find_element("css selector", ".rounds").text
    body = page.find_element("tag name", "body").text
    assert all(
        words in body for words in ("not judged", "generated data", "public score", "unenforced: not ranked")
    )


def test_markup_in_names_ids_and_logs_stays_text(page):
    assert page.title == "searchgrade leaderboard"
    assert not page.find_elements("css selector", "img, script, #injected")
    for selector in ("pre", ".lost-queries td:first-child"):
        assert any(MARKUP in element.text for element in page.find_elements("css selector", selector))
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0


@given(st.integers(1, 5000), st.data())
def test_wilsons_interval_holds_the_share_and_stays_in_0_to_1(count, data):
    share = data.draw(st.integers(0, count)) / count
    low, high = uncertainty.wilson(share, count)
    assert -1e-12 <= low <= share + 1e-12 and share - 1e-12 <= high <= 1 + 1e-12
    assert uncertainty.wilson(1, 20)[0] == pytest.approx(0.8389, abs=1e-4)
