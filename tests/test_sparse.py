"""The sparse protocol, with small submissions in the real sandbox."""

import shutil

import pytest

from searchgrade.errors import GradingError
from searchgrade.formats import tables
from searchgrade.harness.batch import BatchProtocol
from searchgrade.sandbox import pagecache

POOL = "import concurrent.futures as f; f.ProcessPoolExecutor(2).submit(int).result()"


def grade(grader, options=None, **parts):
    return grader.grade("sparse", grader.submission(**parts), options)


def test_rounds_alternate_and_the_speedup_is_the_ratio_of_medians(grader):
    details = grader.grade("sparse", "tuned", {"rounds": 3})
    calls = tables.read_rows(grader.last.folder / "calls.parquet")
    assert [call["role"][0] for call in calls] == list("cssccs")
    starter, candidate = (
        sorted(c["seconds"] for c in calls if c["role"] == role)[1] for role in ("starter", "candidate")
    )
    assert details["status"] == "scored"
    assert details["metrics"]["speedup"] == starter / candidate
    assert details["metrics"]["overlap_at_10"] >= 0.95


def test_the_starters_index_is_reused_and_its_timings_are_not(grader):
    seen = []
    for name in ("one", "two"):
        grader.grade("sparse", grader.submission(name))
        rows = [
            *tables.read_rows(grader.last.folder / "builds.parquet"),
            *tables.read_rows(grader.last.folder / "calls.parquet"),
        ]
        seen.append([row["seconds"] for row in rows if row["role"] == "starter"])
    assert seen[0][0] == seen[1][0] and seen[0][1] != seen[1][1]


@pytest.mark.parametrize(
    ("reason", "parts"),
    [
        ("single_process", {"edit": "import threading; threading.Thread().start()"}),
        ("single_process", {"edit": POOL}),
        ("single_process", {"build": f"python -c '{POOL}'"}),
        ("single_process", {"run": "sleep 99 &"}),
        ("invalid_submission", {"build": "cp /bin/true $DIR/engine"}),
        ("build_failed", {"build": "rmdir $DIR; ln -s /etc $DIR"}),
        ("run_failed", {"run": "exit 1"}),
        ("invalid_output", {"edit": "lines.pop()"}),
        (
            "invalid_output",
            {"edit": "results[:] = sorted(({**r, 'score': 1} for r in results), key=str)[::-1]"},
        ),
        ("quality_gate", {"edit": "for line in lines[:3]: line['results'].clear()"}),
    ],
)
def test_a_fault_is_rejected(grader, reason, parts):
    details = grade(grader, **parts)
    assert (details["reason"], details["reward"]) == (reason, 0)


def test_the_lock_of_a_progress_bar_is_no_second_process(grader):
    app = grader.submission(edit="import multiprocessing; lock = multiprocessing.RLock()")
    assert grader.grade("sparse", app)["status"] == "scored"


def test_the_submitted_order_stands_for_scores_a_billionth_apart(grader):
    close = "for line in lines:\n for rank, hit in enumerate(line['results']): hit['score'] = 1 - rank * 1e-9"
    metrics = grade(grader, edit=close)["metrics"]
    assert metrics["ndcg_at_10"] == metrics["starter_ndcg_at_10"]


def test_a_failed_call_keeps_its_diagnostics(grader):
    details = grade(grader, {"timeout_seconds": 1}, run="echo stuck >&2; exec sleep 99")
    assert details["reason"] == "timeout" and "stuck" in details["failed_calls"][0]["stderr"]
    assert [call["role"] for call in grader.last_calls()] == ["candidate"]  # no reference was timed


def test_compiled_code_is_refused_whatever_its_name(grader):
    shutil.copy("/bin/true", (app := grader.submission()) / "notes.txt")
    assert "compiled" in grader.grade("sparse", app)["message"]


def test_each_call_has_a_frozen_index_and_new_writable_folders(grader):
    run = "ls -A $HOME/cache $TMPDIR $(dirname $OUT); touch $HOME/cache/state $TMPDIR/state $OUT.side || exit; touch $DIR/state"
    assert grade(grader, {"rounds": 2}, build="rmdir $DIR; mkdir $DIR", run=run)["status"] == "scored"
    assert "state" not in grader.log("round-2-candidate.stdout") and "side" not in grader.log(
        "round-2-candidate.stdout"
    )
    assert "Read-only" in grader.log("round-2-candidate.stderr")


def test_a_gate_failed_in_a_later_round_counts(grader, monkeypatch):
    """A submission cannot tell the rounds apart, so the test changes a file that it reads."""
    from searchgrade.harness.batch import BatchProtocol

    call = BatchProtocol.call

    def spoiling_round_three(protocol, prepared, contestant, log, number):
        if number == 3 and contestant.role == "candidate":
            (contestant.app / "edit.py").write_text("for line in lines: line['results'].clear()")
        return call(protocol, prepared, contestant, log, number)

    monkeypatch.setattr(BatchProtocol, "call", spoiling_round_three)
    details = grade(grader, {"rounds": 3})
    assert details["reason"] == "quality_gate" and "round 3" in details["message"]


def test_a_starter_that_fails_its_own_gate_is_no_measurement(grader):
    with pytest.raises(GradingError, match="starter fails its own gate"):
        grade(grader, {"min_ndcg_at_10": 1})
    assert not (grader.last.folder / "reward.json").exists()


def test_an_index_that_the_host_dropped_is_loaded_again_before_the_next_round(grader, monkeypatch):
    call, cached = BatchProtocol.call, []

    def dropping(self, prepared, contestant, log, number):
        files = [*contestant.index.glob("weights")]
        cached.extend(map(pagecache.cached_bytes, files))
        output = call(self, prepared, contestant, log, number)
        for file in files:
            pagecache.drop(file)
        return output

    monkeypatch.setattr(BatchProtocol, "call", dropping)
    grader.grade(
        "sparse", grader.submission(build="head -c 4096000 /dev/urandom >$DIR/weights"), {"rounds": 3}
    )
    assert cached == [4096000] * 3


def test_a_frozen_index_that_was_changed_is_built_again(grader):
    app = grader.submission(build="echo built >$DIR/file", run="cat $DIR/file")
    grader.grade("sparse", app)
    (grader.last.step("build") / "index/file").write_text("forged")
    grader.grade("sparse", app, {"rounds": 2})
    assert [grader.log(f"round-{number}-candidate.stdout") for number in (1, 2)] == ["built\n"] * 2
