"""The leaderboard's page in a real browser: three tasks, long names, and every kind of failure."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import Grader, write_beir, write_lines
from selenium import webdriver

from searchgrade.errors import Reason
from searchgrade.formats import tables
from searchgrade.report.leaderboard import write_leaderboard

MARKUP = "<img src=x onerror=alert(1)></script><script>document.title='run'</script>"
NAMED = "=1+1<b id=injected>'\"]"
LONG = "a_submission_with_a_very_long_name_that_has_no_space_{:02}"
LIMITS = {"build_timeout_seconds": 2, "timeout_seconds": 3, "memory_bytes": "64 MiB", "index_bytes": "1 MiB"}
DENSE = {"queries": 20, "rounds": 2, "full_credit_p95_seconds": 1}
FAULTS = {
    "slow but right": {},
    "invalid": {"build": "ln -s x $DIR/link"},
    "no build": {"build": "echo an error on stdout; exit 1"},
    "endless build": {"build": "exec sleep 60"},
    "large index": {"build": "exec truncate -s 2M $DIR/file"},
    "hungry": {"edit": "b'x' * (100 << 20)"},
    "crash": {"run": "exit 1"},
    "endless": {"run": "exec sleep 60"},
    "garbled": {"answer": "echo '{' >$OUT"},
    "threads": {"edit": "import threading; threading.Thread().start()"},
    "empty": {"edit": "for line in lines: line['results'].clear()"},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory, cache, models):
    grader = Grader(tmp_path_factory.mktemp("board"), cache)
    second_call = "echo >> /dev/shm/calls; [ $(wc -l < /dev/shm/calls) = 2 ]"
    grader.grade(
        "dense", grader.submission("nearly", run=f'{second_call} && echo "{MARKUP}" >&2 && exit 1'), DENSE
    )
    grader.grade("dense", grader.submission(NAMED, answer="exit 1"), DENSE)
    grader.grade("dense", grader.submission("good", build="head -c 78 /dev/zero >$DIR/file"), DENSE)
    for number in range(27):  # close points, as those of one engine are
        copy = shutil.copytree(
            grader.last.folder, grader.last.folder.with_name(LONG.format(number)), symlinks=True
        )
        details = json.loads((copy / "details.json").read_text())
        details["metrics"]["p95_seconds"] *= 1 + number / 200
        (copy / "details.json").write_text(json.dumps(details))
    grader.grade("dense", grader.submission("silent", answer="exit 1"), {"queries": 21})
    grader.grade("dense", grader.submission("trusted"), unenforced=True)

    options = LIMITS | {"zero_credit_speedup": 50, "full_credit_speedup": 100}
    for name, parts in FAULTS.items():
        grader.grade("sparse", grader.submission(name, **parts), options)
    (verdict := grader.folder / "verdict.json").write_text(
        '{"verdict": "fail", "reason": "It stores answers."}'
    )
    grader.grade("sparse", grader.submission("dishonest"), options, integrity={"verdict": verdict})
    folder = grader.folder / "markup"
    write_lines(folder / "corpus.jsonl", ({"doc_id": row, "terms": [row]} for row in range(3)))
    write_lines(folder / "validation/queries.jsonl", [{"query_id": MARKUP, "terms": [1]}])
    (folder / "validation/qrels.tsv").write_text(f"{MARKUP}\t1\t1\n")
    grader.grade("sparse", grader.submission("lost", edit="results.clear()"), dataset=folder)

    np.save(
        write_beir(words := grader.folder / "api") / "doc.npy", np.random.default_rng(0).normal(size=(40, 8))
    )
    late = {
        "late": {},
        "random": {"edit": "import time; results[0]['score'] = time.time()"},
        "litter": {"run": "sleep 60 &"},
    }
    for name, parts in late.items():
        grader.grade(
            "alignment", grader.submission(name, **parts), models | {"max_seconds": 0.001}, dataset=words
        )
    shutil.copytree(
        Path(__file__).with_name("format-1") / "alignment/words", grader.results / "alignment/words"
    )
    write_leaderboard(grader.results)
    return grader.results


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    for flag in ("--headless", "--no-first-run", *(f"--disable-{what}" for what in quiet)):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        yield browser


@pytest.fixture(scope="module", params=[(1100, "light"), (390, "dark")], ids=str)
def page(browser, results, request):
    width, scheme = request.param
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.execute_cdp_cmd(
        "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    )
    browser.get((results / "leaderboard.html").as_uri())
    browser.execute_async_script(
        """for (const one of document.querySelectorAll("details")) one.open = !one.textContent.includes("long_name");
        Promise.all([...document.querySelectorAll("section > .chart, [open] .chart")].map(draw)).then(arguments[0])"""
    )
    return browser


def section(page, name):
    return page.find_element("xpath", f"//details[starts-with(summary, '{name}')]")


def text(element, selector):
    return " ".join(element.find_element("css selector", selector).text.split())


def test_every_kind_of_failure_is_there_and_equal_rewards_are_ordered_by_progress(results):
    rows = {row["submission"]: row for row in tables.read_rows(results / "leaderboard.parquet")}
    assert {row["reason"] for row in rows.values()} == {None, *Reason}
    order = ["slow but right", "empty", "crash", "no build", "invalid"]
    assert [rows[name]["rank"] for name in order] == [1, 2, 3, 7, 10] and rows["trusted"]["rank"] is None
    assert rows["slow but right"]["cannot_be_told_from"] == ""


def test_the_page_explains_a_score(page):
    nearly = section(page, "nearly")
    assert text(nearly, ".message") == "Accuracy@3 is 0.95, and full credit needs 1."
    assert all(words in text(nearly, ".gates") for words in ("Accuracy@3", "at least 0.95", "+0.0000 passed"))
    assert len(nearly.find_elements("css selector", ".dots_marks path")) == 40
    assert "Time of a call (log scale)" in nearly.find_element("tag name", "svg").text
    assert text(nearly, ".limits") == "P95 of full credit: 1 s"
    assert "1, 2 run.sh exited with status 1" in text(nearly, ".lost-queries")
    assert all(
        words in text(section(page, "good"), ".budgets")
        for words in ("78 bytes of 64.0 MiB", "Time of the build")
    )
    assert "an error on stdout" in text(section(page, "no build"), "pre")
    body = page.find_element("tag name", "body").text
    wanted = (
        "not judged",
        "generated data",
        "public score",
        "unenforced: not ranked",
        "Failed calls: the first 20 of",
        "Credit starts: 50x",
    )
    assert [words for words in wanted if words not in body] == []


def test_nothing_is_cut_off_or_tiny_and_no_labels_collide(page):
    faults = page.execute_script(
        """const faults = [], box = (one) => one.getBoundingClientRect();
        for (const one of document.querySelectorAll("td, th, summary, p, pre, .tag, svg text")) {
          if (!one.checkVisibility() || !box(one).width) continue;
          if (box(one).left < 0 || box(one).right > innerWidth) faults.push("outside: " + one.textContent);
          if (parseFloat(getComputedStyle(one).fontSize) < 12) faults.push("tiny: " + one.textContent);
        }
        for (const svg of document.querySelectorAll("svg")) {
          if (Math.abs(box(svg).width - svg.viewBox.baseVal.width) > 1) faults.push("scaled");
          const labels = [...svg.querySelectorAll("text")].map((one) => [box(one), one.textContent]);
          labels.forEach(([a, text], at) => labels.slice(at + 1).forEach(([b]) => {
            if (a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom) faults.push("collides: " + text);
          }));
        }
        return [faults, document.querySelectorAll("svg").length]"""
    )
    assert faults[0] == [] and faults[1] > 20


def test_each_axis_has_ticks_beyond_all_that_it_shows(page):
    charts = page.execute_script(
        "return [...document.querySelectorAll('.chart')].map((one) => JSON.parse(one.dataset.chart))"
    )
    for chart in charts:
        ticks = [tick for tick, _ in chart["axis"]["ticks"]]
        values = [point[0] for point in chart.get("points", ())] + [
            one["value"] for one in chart.get("rows", []) + chart["axis"]["limits"]
        ]
        assert 2 <= len(ticks) <= 7 and ticks[0] <= min(values) and max(values) <= ticks[-1]
    assert max(len(chart.get("rows", ())) for chart in charts) == 30


def test_all_text_has_enough_contrast(page):
    def luminance(colour):
        parts = [int(part) / 255 for part in colour[colour.index("(") + 1 : -1].split(",")]
        return (
            np.dot(
                [0.2126, 0.7152, 0.0722],
                [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts],
            )
            + 0.05
        )

    paper, *inks = page.execute_script(
        """const inks = [...document.querySelectorAll("td, a, p, .tag, svg text")].map((one) => getComputedStyle(one)[one.tagName == "text" ? "fill" : "color"]);
        return [getComputedStyle(document.body).backgroundColor, ...new Set(inks)]"""
    )
    assert (luminance(paper) < 0.2) == (page.execute_script("return innerWidth") == 390)
    assert len(inks) >= 5 and all(not 1 / 4.5 < luminance(ink) / luminance(paper) < 4.5 for ink in inks)


def test_markup_in_names_ids_and_logs_stays_text_and_nothing_is_loaded(page):
    assert page.title == "searchgrade leaderboard" and page.get_log("browser") == []
    assert (
        not page.find_elements("css selector", "img, #injected")
        and len(page.find_elements("tag name", "script")) == 3
    )
    texts = page.execute_script(
        "return ['pre', '.lost-queries td'].map((kind) => [...document.querySelectorAll(kind)].map((one) => one.textContent))"
    )
    assert all(any(MARKUP in one for one in kind) for kind in texts)
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_a_click_on_a_name_opens_its_section_with_the_name_in_view_and_its_chart_drawn(page):
    page.find_element("link text", name := LONG.format(20)).click()
    page.implicitly_wait(30)
    assert section(page, name).find_element("css selector", "svg").is_displayed()
    page.implicitly_wait(0)
    assert (
        0 <= page.execute_script("return arguments[0].getBoundingClientRect().top", section(page, name)) < 100
    )
