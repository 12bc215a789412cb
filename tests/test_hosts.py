"""Hosts that cannot enforce the limits, and hosts that are busy or full."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest
from harness import MIB, another_user, box, compile_library, python, searchgrade, sh, write_program

from searchgrade.errors import GradingError
from searchgrade.results.summary import summary
from searchgrade.sandbox import bubblewrap, cgroups, hierarchy
from searchgrade.sandbox.interpreter import describe
from searchgrade.sandbox.spec import Policy, Unenforceable
from searchgrade.store import bundle

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs a mount namespace")


def with_mounts(script, command, **options):
    """Runs the command in a mount namespace of its own, which the script has changed."""
    wrapper = ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]
    return subprocess.run([*wrapper, *command], capture_output=True, text=True, **options)


@pytest.fixture
def no_bubblewrap(monkeypatch):
    monkeypatch.setattr(
        bubblewrap.shutil, "which", lambda name, which=shutil.which: None if name == "bwrap" else which(name)
    )
    bubblewrap.require_bubblewrap.cache_clear()


@pytest.fixture
def other_bubblewrap(tmp_path, monkeypatch):
    """Puts a script in bubblewrap's place, in which $real is the real one."""

    def install(script):
        program = write_program(
            tmp_path / "bin/bwrap", f"#!/bin/bash\nreal={shutil.which('bwrap')}\n{script}"
        )
        monkeypatch.setenv("PATH", str(program.parent), prepend=":")

    def forget():
        bubblewrap.require_bubblewrap.cache_clear()
        bubblewrap._has_size.cache_clear()

    forget()
    yield install
    forget()


def test_a_bubblewrap_without_size_still_limits_the_index(grader, other_bubblewrap):
    """OLD_BWRAP may name a real one, such as that of Debian 11."""
    refusing = (
        'case " $* " in *" --size "* | " --help ") echo "Unknown option" >&2; exit 1;; esac; exec $real "$@"'
    )
    other_bubblewrap(f'exec {old} "$@"' if (old := os.environ.get("OLD_BWRAP")) else refusing)
    for task in ("dense", "sparse"):
        details = grader.grade(task, grader.submission(), {"index_bytes": MIB})
        assert details["reward"] > 0 and MIB in details["limits"]["build"]["tmpfs_bytes"].values()
    with box() as sandbox:
        assert b"No space left" in sh(sandbox, "head -c 5000000 /dev/zero >/task/index/file").stderr
        assert not sh(sandbox, "umount /task/index").succeeded


@needs_root
def test_where_apparmor_denies_capabilities_the_fix_is_named(other_bubblewrap):
    other_bubblewrap('exec $real "${@/#--cap-add/--cap-drop}"')
    with pytest.raises(Unenforceable, match=r"give up its privileges(.|\n)*aa-disable"), box():
        pass


def test_where_system_calls_already_have_a_supervisor_the_fix_is_named():
    """As on WSL2 with mirrored networking."""
    code = """
import os, pyseccomp, sys
(rules := pyseccomp.SyscallFilter(pyseccomp.ALLOW)).add_rule(pyseccomp.NOTIFY, "acct")
rules.load()
from searchgrade.cli import main
main()"""
    run = subprocess.run([sys.executable, "-c", code, "doctor"], capture_output=True, text=True)
    assert "networkingMode=NAT" in run.stdout and "Traceback" not in run.stderr and run.returncode == 1


@pytest.mark.parametrize("is_found_by", ["LD_LIBRARY_PATH", "rpath"])
def test_a_python_whose_libraries_lie_outside_its_prefix(tmp_path, monkeypatch, is_found_by):
    """As EasyBuild's, and as Spack's. The program needs such a library, and then becomes Python."""
    library = compile_library(tmp_path / "zlib-1.3/lib/libmodule.so", "int start() { return 0; }")
    (library.parent / "notes.txt").touch()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "python"], check=True)
    (program := tmp_path / "python/bin/python").unlink()
    config = sysconfig.get_config_vars()
    if not (found := [*Path(sys.base_prefix).glob(f"lib*/**/libpython{config['LDVERSION']}.so")]):
        pytest.skip("needs a libpython to link with")
    command = ["cc", "-x", "c", "-", "-o", program, f"-L{library.parent}", "-lmodule", f"-L{found[0].parent}"]
    command += [f"-lpython{config['LDVERSION']}", f"-Wl,-rpath,{found[0].parent}"]
    command += [f"-Wl,-rpath,{library.parent}"] if is_found_by == "rpath" else []
    code = "int start(), Py_BytesMain(int, char **); int main(int n, char **words) { return start() + Py_BytesMain(n, words); }"
    subprocess.run(command, input=code.encode(), check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", "" if is_found_by == "rpath" else f"{tmp_path}:{library.parent}")
    with box(Policy(before := describe(str(program)))) as sandbox:
        listing = python(sandbox, f"import os; print(*os.listdir('{library.parent}'))")
        assert listing.stdout == b"libmodule.so\n"
    compile_library(library, "int start() { return 0; } int newer;")
    assert describe(str(program)).digest != before.digest


@pytest.mark.parametrize(
    ("version", "compilers", "advice"),
    [
        ("3.10", "cc c++", "needs Python 3.14. Run: conda"),
        ("3.14", "cc", "a compiler .* Run: sudo"),
        ("3.14", "cc c++", ""),
    ],
)
def test_make_says_in_one_line_what_the_host_lacks(tmp_path, version, compilers, advice):
    for name in compilers.split():
        write_program(tmp_path / name, "")
    for name in ("cat", "dirname"):
        (tmp_path / name).symlink_to(shutil.which(name))
    command = [
        bundle.ROOT / "scripts/require-python.sh",
        write_program(tmp_path / "python", f"echo {version} >&1"),
    ]
    run = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert re.search(advice, run.stderr) and run.returncode == run.stderr.count("\n") == bool(advice)


def test_doctor_tries_every_limit():
    run = searchgrade("doctor")
    assert run.returncode == 0 and "ok    memory limit" in run.stdout and "FAIL" not in run.stdout


@needs_root
def test_doctor_names_the_fix_for_a_read_only_cgroup_tree():
    script = "for tree in $(findmnt -rno TARGET -t cgroup,cgroup2); do mount -o remount,bind,ro $tree; done"
    run = with_mounts(script, [sys.executable, "-c", "from searchgrade.cli import main; main()", "doctor"])
    assert run.returncode == 1 and "read-only" in run.stdout and "--privileged" in run.stdout


def test_ubuntus_restriction_is_recognised(tmp_path, monkeypatch):
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel" / "apparmor_restrict_unprivileged_userns").write_text("1\n")
    monkeypatch.setattr(bubblewrap, "_SYSCTL", tmp_path)
    assert "sysctl -w kernel.apparmor_restrict_unprivileged_userns=0" in bubblewrap._fix("Permission denied")


def test_swap_that_is_not_accounted_is_an_obstacle(tmp_path, monkeypatch):
    monkeypatch.setattr(hierarchy, "has_swap", lambda: True)
    with pytest.raises(Unenforceable, match="swapoff"):
        cgroups.CgroupV2({"memory": tmp_path, "pids": tmp_path}).restrict(1 << 20, 8)


def test_without_a_sandbox_there_is_no_reward(grader, no_bubblewrap):
    with pytest.raises(Unenforceable, match="apt-get install bubblewrap"):
        grader.grade("dense", grader.submission())


@pytest.mark.alone
@pytest.mark.parametrize(("task", "metric"), [("dense", "accuracy"), ("sparse", "recall_at_100")])
def test_unenforced_measures_without_the_missing_limits_and_gives_no_reward(
    grader, no_bubblewrap, task, metric
):
    details = grader.grade(task, "tuned", unenforced=True, cgroup_parent="/nowhere")
    assert not psutil.Process().children() and not [
        p for p in psutil.process_iter(["cmdline"]) if "searchgrade-unenforced" in str(p.info)
    ]
    assert (details["status"], details["reward"], details["metrics"][metric]) == ("unenforced", None, 1)
    assert len(details["limits"]["run"]["unenforced"]) == 2
    assert "UNENFORCED" in summary(grader.last.folder) and not list(grader.last.folder.glob("reward.*"))


def test_another_system_than_linux_is_named(monkeypatch, no_bubblewrap):
    monkeypatch.setattr(bubblewrap, "IS_LINUX", False)
    with pytest.raises(Unenforceable, match="need Linux"):
        bubblewrap.require_bubblewrap()


@needs_root
def test_private_data_is_copied_if_small_and_else_is_our_error(grader, monkeypatch):
    folder = Path(grader.verify("sparse", seed=4).dataset.files["corpus.jsonl"]).parent
    (folder / "corpus.jsonl").chmod(0o600)
    assert grader.grade("sparse", grader.submission(), dataset=folder)["status"] == "scored"
    monkeypatch.setattr("searchgrade.data.verify._MAX_COPY_BYTES", 0)
    with pytest.raises(GradingError, match="chmod"):
        grader.grade("sparse", grader.submission(), {"queries": 5}, dataset=folder)


@needs_root
def test_a_full_disk_is_named_and_is_not_the_submissions_fault(grader):
    grader.results.mkdir()
    command = grader.command(
        "reward_dense", grader.submission(build="head -c 9000000 /dev/zero > $DIR/index")
    )
    run = with_mounts(f"mount -t tmpfs -o size=2m none '{grader.results}'", command, cwd=grader.folder)
    assert run.returncode and "The disk is full" in run.stderr and "reward" not in run.stdout


@needs_root
@pytest.mark.parametrize("is_filled", [True, False])
def test_a_read_only_cache_works(grader, is_filled):
    (cache := grader.folder / "cache").mkdir()
    if is_filled:
        grader.grade("sparse", grader.submission("earlier"), cache=cache)
    command = grader.command("reward_sparse", grader.submission(), cache=cache)
    state = os.environ | {"XDG_STATE_HOME": another_user(grader.folder / "another user")}
    run = with_mounts(f"mount --bind -o ro '{cache}' '{cache}'", command, cwd=grader.folder, env=state)
    assert run.returncode == 0 and grader.details("sparse/demo/app")["status"] == "scored", run.stderr
    assert any(grader.folder.glob("another user/**/corpus.jsonl")) is not is_filled
