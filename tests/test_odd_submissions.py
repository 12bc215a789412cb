"""Whatever a submission holds or does, it gets a reward, be it 0. No link of its is followed on the host."""

import os
import sys

import pytest

from searchgrade.sandbox.host import usable_cpus

DEEP = "import os, shutil; os.chdir('/tmp')\nfor _ in range(25): os.mkdir('d' * 200); os.chdir('d' * 200)\n"


def test_an_index_with_read_only_folders_earns_its_reward(grader):
    build = "cd $DIR; mkdir -p part/inner; echo 1 > part/inner/0; echo 2 > part/z; echo 3 > part.json; chmod -R a-w part"
    run = '[ "$(cat $DIR/part/inner/0 $DIR/part/z; stat -c %a $DIR/part)" = "1\n2\n555" ] || exit'
    assert grader.grade("dense", grader.submission(build=build, run=run))["reward"] == 1


@pytest.mark.parametrize(
    ("name", "target", "cause"),
    [
        ("clock", "/proc/uptime", "outside the submission"),
        ("endless", "/dev/zero", "outside the submission"),
        ("long", "x" * 300, "more than 255 bytes"),
        ("run.sh", "run.sh", "no run.sh"),
        ("run.sh", "/usr/bin/true", "no run.sh"),
        ("build.sh", "missing", "no build.sh"),
    ],
)
def test_a_link_that_leads_nowhere_or_away_is_0_with_a_reason(grader, name, target, cause):
    (app := grader.submission()).joinpath(name).unlink(missing_ok=True)
    (app / name).symlink_to(target)
    details = grader.grade("dense", app)
    assert (details["reward"], details["reason"]) == (0, "invalid_submission") and cause in details["message"]


def test_the_file_behind_a_link_is_never_opened(grader):
    opened, app = [], grader.submission()
    (app / "tool").symlink_to("/usr/bin/uniq")
    (app / "folder").symlink_to("/usr/share")
    sys.addaudithook(
        lambda event, arguments: event == "open" and opened.append(arguments[0]) if app else None
    )
    assert grader.grade("dense", app)["reward"] == 1
    app = None  # a hook cannot be removed
    real = {os.path.realpath(path) for path in opened if not isinstance(path, int)}
    assert str(grader.folder / "app/run.sh") in real
    assert not [path for path in real if path.startswith(("/usr/bin/uniq", "/usr/share/doc"))]


@pytest.mark.parametrize(
    ("task", "reason", "parts"),
    [
        (
            "sparse",
            "run_failed",
            {"edit": f"{DEEP}shutil.copy('/usr/bin/false', 'f'); os.execv('./f', ['f'])"},
        ),
        ("sparse", "run_failed", {"edit": f"{DEEP}exit(1)"}),
        ("sparse", "index_too_large", {"build": f'python -S -c "{DEEP.replace("/tmp", "$DIR")}"'}),
        ("sparse", "invalid_submission", {"build": "ln -s /proc/uptime $DIR/link"}),
        ("sparse", "invalid_output", {"answer": "chmod 0 /task/output"}),
        (
            "dense",
            "index_too_large",
            {"build": "python -c \"import numpy; numpy.save('$DIR/a', numpy.ones(77 << 17))\""},
        ),
        ("dense", "index_too_large", {"build": "fallocate -l 77M $DIR/a"}),
        ("dense", "index_too_large", {"build": "cd $DIR; head -c 40000000 /dev/zero > a; ln a b"}),
        ("dense", "invalid_submission", {"run": "ln -sf /proc/uptime $DIR/link"}),
    ],
)
def test_what_it_does_ends_in_a_reward(grader, task, reason, parts):
    details = grader.grade(task, grader.submission(**parts))
    assert (details["reward"], details["reason"]) == (0, reason)


@pytest.mark.parametrize(
    "build", ["sleep 99", "while :; do :; done", "for i in $(seq 64); do yes > /dev/null & done; wait"]
)
def test_a_small_host_is_no_escape_from_a_build_timeout(grader, build):
    cpus = len(usable_cpus())
    details = grader.grade(
        "dense", grader.submission(build=build), {"build_timeout_seconds": 0.3, "build_cpus": 4 * cpus}
    )
    assert details["reason"] == "build_timeout" and details["changed_settings"]["build_cpus"] == cpus


def test_holes_and_hard_links_take_no_more_disk_once_frozen(grader):
    with (app := grader.submission()).joinpath("hole").open("wb") as file:
        file.truncate(1 << 28)
    (app / "one").write_bytes(b"\1" * (1 << 20))
    for number in range(20):
        os.link(app / "one", app / f"again-{number}")
    assert grader.grade("dense", app)["reward"] == 1
    blocks = {status.st_ino: status.st_blocks for status in map(os.lstat, grader.results.rglob("*"))}
    assert 512 * sum(blocks.values()) < 3 << 20
