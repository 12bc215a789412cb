"""A busy host gives a true reward or none, and no submission can pass its own load off as the host's."""

import dataclasses
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from searchgrade.errors import GradingError
from searchgrade.harness import retiming
from searchgrade.harness.batch import BatchProtocol
from searchgrade.sandbox.contention import CpuSeconds
from searchgrade.sandbox.host import sandbox_cpus

pytestmark = pytest.mark.alone
RETIME = {"disturbance": "retime", "queries": 1}
# The engine below has full credit on a host that is only somewhat busy, and about half of it beside the hogs.
AT_STAKE = RETIME | {"full_credit_p95_seconds": 0.7}
WORK = "import time\nwhile time.process_time() < 0.15: pass"


@pytest.fixture(autouse=True)
def one_more_try(monkeypatch):
    monkeypatch.setattr(retiming, "PAUSES_SECONDS", (0,))


@contextmanager
def hogs(count=9):
    """Other programs that spin on the sandbox's CPU."""
    command = ["taskset", "-c", str(*sandbox_cpus(1)), "sh", "-c", "while :; do :; done"]
    with ExitStack() as stack:
        started = [
            stack.enter_context(subprocess.Popen(command, start_new_session=True)) for _ in range(count)
        ]
        for process in started:
            stack.callback(process.kill)
        yield started


def test_a_lasting_disturbance_gives_no_reward_and_is_not_cached(grader):
    app = grader.submission(edit=WORK)
    with hogs(), pytest.raises(GradingError, match=r"no measurement.* other processes took"):
        grader.grade("dense", app, AT_STAKE)
    assert not grader.last.folder.exists() and not [*grader.results.rglob("calls.parquet")]
    assert grader.grade("dense", app, AT_STAKE)["reward"] == 1


def test_a_round_that_a_passing_disturbance_timed_out_is_timed_again(grader, monkeypatch):
    with ExitStack() as busy:
        busy.enter_context(hogs())
        monkeypatch.setattr(retiming, "tell", lambda _: busy.close())
        details = grader.grade("dense", grader.submission(edit=WORK), RETIME | {"timeout_seconds": 0.8})
    assert details["reward"] == 1 and "During round 1, other processes" in details["retimed"][0]
    assert len(grader.last_calls()) == 1


def test_a_slowed_round_with_full_credit_stands_until_the_formula_changes(grader):
    with hogs(3):
        details = grader.grade("dense", app := grader.submission(edit=WORK), RETIME)
    assert (details["reward"], details["retimed"], len(details["disturbances"])) == (1, [], 1)
    stricter = grader.grading("dense", app, RETIME | {"full_credit_p95_seconds": 0.2})
    assert stricter.jobs["build"].is_done() and not stricter.jobs["rounds"].is_done()


def test_the_benchmarks_timing_keeps_what_was_measured(grader):
    with hogs():
        details = grader.grade("dense", grader.submission(edit=WORK), AT_STAKE | {"disturbance": "keep"})
    assert details["reward"] < 1 and details["disturbances"] and not details["retimed"]


def test_a_slowed_reference_earns_the_candidate_nothing(grader, monkeypatch):
    call = BatchProtocol.call

    def beside_hogs(protocol, prepared, contestant, log, number):
        for process in started:
            process.send_signal(signal.SIGCONT if contestant.role == "starter" else signal.SIGSTOP)
        return call(protocol, prepared, contestant, log, number)

    monkeypatch.setattr(BatchProtocol, "call", beside_hogs)
    with hogs(4) as started, pytest.raises(GradingError, match="of the starter's CPU time"):
        grader.grade(
            "sparse",
            grader.submission(),
            {"disturbance": "retime", "zero_credit_speedup": 0, "full_credit_speedup": 60},
        )


def test_steal_is_a_disturbance(grader, monkeypatch):
    """A test cannot make the hypervisor take time, so the kernel's count says that it took half."""
    since_boot = CpuSeconds.since_boot

    def with_steal(*arguments, **options):
        return dataclasses.replace(since_boot(*arguments, **options), steal=time.monotonic() / 2)

    monkeypatch.setattr(CpuSeconds, "since_boot", with_steal)
    with pytest.raises(GradingError, match=r"no measurement.* took"):
        grader.grade("dense", grader.submission(run="sleep 0.5"), RETIME | {"full_credit_p95_seconds": 0.2})


def test_a_build_that_was_starved_is_no_measurement_and_one_that_slept_is_0(grader):
    options = RETIME | {"build_timeout_seconds": 0.6}
    with hogs():
        with pytest.raises(GradingError, match="During the build"):
            grader.grade("dense", grader.submission(build=f"python -S -c '{WORK}'"), options)
        sleeper = grader.grade(
            "dense", grader.submission(build="exec sleep 99"), options | {"build_timeout_seconds": 3}
        )
    assert sleeper["reason"] == "build_timeout"


@pytest.mark.parametrize("parts", [{"run": "exit 1"}, {"edit": f"{WORK}\nresults.pop()"}])
def test_a_busy_host_is_no_escape_from_an_earned_0(grader, parts):
    with hogs(3):
        details = grader.grade("dense", grader.submission(**parts), AT_STAKE)
    assert (details["reward"], details["retimed"]) == (0, [])


@pytest.mark.parametrize("load", ["looks_like_a_busy_host", "spinners"])
def test_its_own_load_buys_a_submission_no_second_try(grader, load):
    spinners = "for i in 1 2 3 4; do setsid sh -c 'while :; do :; done' & done; sleep 9"
    app = grader.submission(run=spinners) if load == "spinners" else grader.cheat(load)
    if psutil.cpu_percent(0.3) > 10:
        pytest.skip("the host itself is busy")
    details = grader.grade("dense", app, RETIME | {"queries": 4, "timeout_seconds": 0.3})
    assert {call["reason"] for call in grader.last_calls()} == {"timeout"}
    assert (details["reward"], details["retimed"]) == (0, [])
