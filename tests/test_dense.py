"""The dense protocol, with small faulty submissions in the real sandbox."""

import os
import re

import pytest

from searchgrade.errors import GradingError
from searchgrade.formats import tables

ALLOCATE = "python -S -c 'b\"x\" * (700 << 20)'"
SECOND_CALL = "echo >> /dev/shm/calls; [ $(wc -l < /dev/shm/calls) = 2 ] &&"


def grade(grader, options=None, **parts):
    return grader.grade("dense", grader.submission(**parts), options)


def test_a_correct_submission_is_scored_and_explained(grader):
    details = grade(grader, {"rounds": 3}, build="head -c 1000 /dev/zero > $DIR/index")
    folder = grader.last.folder
    assert (details["status"], details["reason"], details["integrity"]["verdict"]) == (
        "scored",
        None,
        "not judged",
    )
    assert (folder / "reward.json").read_text() == '{"reward": 1.0}\n'
    assert float((folder / "reward.txt").read_text()) == 1
    assert details["metrics"]["index_bytes"] == 1000
    assert details["limits"]["run"]["memory_bytes"] == 512 << 20
    assert details["dataset"]["origin"] == "generated"
    assert details["changed_settings"]["rounds"] == 3
    calls = tables.read_rows(folder / "calls.parquet")
    assert len(calls) == 9 and all(call["cpu_seconds"] > 0 < call["peak_memory_bytes"] for call in calls)
    assert len(tables.read_rows(folder / "rankings.parquet")) == 27


@pytest.mark.parametrize(
    ("reason", "parts"),
    [
        ("index_too_large", {"build": "head -c 68157440 /dev/zero > $DIR/index"}),
        ("index_too_large", {"build": "head -c 68157440 /dev/zero > $DIR/index; true"}),
        ("index_too_large", {"build": "head -c 68157440 /dev/zero > $DIR/index || rm $DIR/index; false"}),
        ("index_too_large", {"build": "truncate -s 1G $DIR/index"}),
        ("index_too_large", {"run": "truncate -s 1G $DIR/index"}),
        ("index_too_large", {"build": "cd $DIR; for i in $(seq 100); do mkdir d; cd d; done"}),
        ("invalid_submission", {"build": "ln -s /etc/shadow $DIR/index"}),
        ("build_failed", {"build": "exit 3"}),
        ("build_failed", {"build": "yes"}),
        ("out_of_memory", {"build": ALLOCATE}),
        ("out_of_memory", {"run": ALLOCATE}),
        ("out_of_memory", {"run": f"setsid {ALLOCATE} & wait"}),
        ("out_of_memory", {"run": "head -c 734003200 /dev/zero > /dev/shm/file"}),
        ("out_of_memory", {"build": "head -c 62914560 /dev/zero > $DIR/index", "edit": "b'x' * (480 << 20)"}),
    ],
)
def test_a_broken_limit_is_rejected(grader, reason, parts):
    details = grade(grader, **parts)
    assert (details["status"], details["reason"], details["reward"]) == ("rejected", reason, 0)
    assert (grader.last.folder / "reward.json").read_text() == '{"reward": 0.0}\n'


def test_what_just_fits_passes(grader):
    assert (
        grade(grader, build="head -c 67108864 /dev/zero > $DIR/index", edit="b'x' * (400 << 20)")["reward"]
        == 1
    )


def test_logs_are_kept_after_an_oom_kill(grader):
    grade(grader, build=f"echo about to >&2; {ALLOCATE}")
    assert "about to" in grader.log("build.stderr")


def test_a_hung_call_loses_one_query_and_the_service_answers_the_next(grader):
    service = "[ -e /dev/shm/pid ] || { setsid sleep 999 & echo $! > /dev/shm/pid; }; kill -0 $(cat /dev/shm/pid) || exit"
    details = grade(grader, {"queries": 20, "timeout_seconds": 2}, run=f"{service}\n{SECOND_CALL} sleep 99")
    assert (details["status"], details["metrics"]["accuracy"]) == ("scored", 0.95)
    assert [(call["name"], call["reason"]) for call in details["failed_calls"]] == [
        ("round-1-query-2", "timeout")
    ]


@pytest.mark.parametrize(
    ("cause", "parts"),
    [
        ("line 1: result 2 repeats", {"edit": "results[1:] = results[0], results[0]"}),
        ("line 1: 'nobody' is an unknown id", {"edit": "results[2]['doc_id'] = 'nobody'"}),
        ("line 1: there are 2 results", {"edit": "results.pop()"}),
        ("line 1: this is not JSON", {"edit": "results[2]['score'] = float('nan')"}),
        ("True for `score`", {"edit": "results[0]['score'] = True"}),
        ("'1' for `score`", {"edit": "results[0]['score'] = '1'"}),
        ("line 1: there are 4 results", {"edit": "results.append(results[0])"}),
        ("line 1: the score increases", {"edit": "results.reverse()"}),
        ("line 2: there are only 1 queries", {"edit": "lines *= 2"}),
        ("symbolic link", {"answer": "ln -s /etc/passwd $OUT"}),
        ("not a regular file", {"answer": "mkfifo $OUT"}),
        ("not a regular file", {"answer": "mkdir $OUT"}),
        ("the limit is 16,777,216", {"answer": "yes > $OUT; true"}),
        ("the limit is 16,777,216", {"answer": "truncate -s 1T $OUT"}),
        ("also holds 'reward.json'", {"run": "echo '{\"reward\": 1}' > $(dirname $OUT)/reward.json"}),
        ("No output had been written", {"answer": '(sleep 5; python -S /app/answer.py "$@") &'}),
        ("exited with status 7", {"answer": 'python -S /app/answer.py "$@"; exit 7'}),
    ],
)
def test_bad_output_is_named(grader, cause, parts):
    details = grade(grader, **parts)
    assert (details["reason"], details["metrics"]["accuracy"]) == ("quality_gate", 0)
    assert cause in details["message"]


def test_one_slow_call_in_twenty_is_not_the_p95(grader):
    details = grade(grader, {"queries": 20}, run=f"{SECOND_CALL} sleep 0.4")
    durations = sorted(call["seconds"] for call in tables.read_rows(grader.last.folder / "calls.parquet"))
    assert details["metrics"]["p95_seconds"] == durations[18] and durations[19] >= 0.4


def test_a_mess_in_the_output_folder_loses_only_its_own_query(grader):
    mess = f"{SECOND_CALL} {{ mkdir -p $OUT/a/b; chmod 0 $OUT/a $(dirname $OUT); exit; }}"
    assert grade(grader, run=mess)["metrics"]["accuracy"] == pytest.approx(2 / 3)


def test_only_the_index_survives_a_restart_and_it_keeps_its_modes(grader):
    build = "cp /bin/true $DIR/program; chmod 750 $DIR/program; mkfifo $DIR/pipe; echo > /dev/shm/built; setsid sleep 999 &"
    run = """[ -e /dev/shm/started ] || { ls /dev/shm; ls $DIR; ls $TMPDIR; grep -lx sleep /proc/*/comm; stat -c %a $DIR/program; }
             touch /dev/shm/started $DIR/state $TMPDIR/state; $DIR/program && [ -p $DIR/pipe ] || exit"""
    assert grade(grader, {"rounds": 2}, build=build, run=run)["reward"] == 1
    for number in (1, 2):
        assert grader.log(f"round-{number}-query-1.stdout").split() == [
            "cache",
            "pipe",
            "program",
            "tmp",
            "750",
        ]


def test_an_index_that_was_made_unreadable_is_still_frozen(grader):
    build = "mkdir $DIR/a; echo x > $DIR/a/file; chmod 0 $DIR/a/file $DIR/a $DIR"
    assert grade(grader, build=build, run="[ $(stat -c %a $DIR/a) = 0 ] || exit")["reward"] == 1


def test_a_call_sees_only_public_data_and_its_own_query(grader):
    grade(grader, run="find /task/data /task/query /task/output -type f; touch /app/file /task/data/file")
    public = ("query_vectors.f32", "query_metadata.jsonl", "vector_config.json")
    assert set(re.sub(r"query/\w+", "query/own", grader.log("round-1-query-2.stdout")).split()) == {
        *(f"/task/data/{name}" for name in ("vectors.f32", "metadata.jsonl", "vector_config.json")),
        *(f"/task/data/validation/{name}" for name in (*public, "queries.jsonl", "ground_truth.jsonl")),
        *(f"/task/query/own/{name}" for name in public),
    }
    assert grader.log("round-1-query-2.stderr").count("Read-only") == 2


def test_signalling_the_launcher_gains_nothing_and_is_not_our_failure(grader):
    assert (
        grade(grader, run="kill -9 1; kill -9 -1; kill -STOP $PPID", edit="results.pop()")["reason"]
        == "quality_gate"
    )


def test_the_corpus_is_dropped_from_the_page_cache_unless_it_is_kept(grader):
    if os.statvfs(grader.cache).f_fsid == os.statvfs("/dev/shm").f_fsid:
        pytest.skip("the temporary folder is in memory")
    assert grade(grader)["corpus_cached_bytes"][-1] < 1000
    assert (
        grade(grader, {"page_cache": "keep"}, build="cat /task/data/*.f32")["corpus_cached_bytes"][-1]
        >= 60 * 8 * 4
    )


@pytest.mark.parametrize(
    ("cause", "spoil"),
    [
        ("no run.sh", lambda app: (app / "run.sh").unlink()),
        ("no build.sh", lambda app: (app / "build.sh").unlink()),
        ("chmod +x run.sh", lambda app: (app / "run.sh").chmod(0o644)),
        ("outside the submission", lambda app: (app / "labels").symlink_to("../hidden")),
    ],
)
def test_an_invalid_submission_is_named(grader, cause, spoil):
    spoil(app := grader.submission())
    details = grader.grade("dense", app)
    assert details["reason"] == "invalid_submission" and cause in details["message"]


def test_odd_file_names_and_links_in_a_submission_do_no_harm(grader):
    app = grader.submission(build="touch $DIR/\"$(printf '\\377\\033[2J')\"", run="cat /app/secret")
    (app / os.fsdecode(b"\xff\n")).touch()
    (app / "secret").symlink_to("/task/data/hidden/ground_truth.jsonl")
    os.mkfifo(app / "pipe")
    assert grader.grade("dense", app)["reward"] == 1
    assert "No such file" in grader.log("round-1-query-1.stderr")


def test_a_submission_that_holds_the_results_is_refused(grader):
    with pytest.raises(GradingError, match="inside the submission"):
        grader.grade("dense", grader.submission(name="."))


@pytest.mark.parametrize("name", ["tuned", "exact", "faiss-stock"])
def test_each_bundled_submission_is_accurate(grader, name):
    assert (
        grader.grade("dense", name, {"documents": 3000, "dimension": 32, "queries": 5})["metrics"]["accuracy"]
        == 1
    )
