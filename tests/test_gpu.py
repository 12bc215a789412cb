"""GPUs, with stand-ins for the driver's programs, device files and library. The sandbox is real."""

import json
import os
import re
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from harness import box, compile_library, sh, write_beir, write_program

from searchgrade.commands import doctor
from searchgrade.data.models import LocalModel
from searchgrade.errors import GradingError
from searchgrade.sandbox import cuda, gpu
from searchgrade.sandbox.interpreter import describe
from searchgrade.sandbox.spec import Policy

LISTING = """GPU 0: Card A (UUID: GPU-a)
GPU 1: Card B (UUID: GPU-b)
GPU 2: Card C (UUID: GPU-c)
  MIG 3g.20gb     Device  0: (UUID: MIG-x)
  MIG 1g.5gb      Device  1: (UUID: MIG-y)"""
PARTS = "".join(
    f"<mig_device><gpu_instance_id>{number}</gpu_instance_id><compute_instance_id>0</compute_instance_id></mig_device>"
    for number in (2, 7)
)
SMI = f"""case $1$4 in -L) echo '{LISTING}'; exit;; -qGPU-a) minor=1;; -qGPU-b) minor=0;; *) minor=2;; esac
echo "<nvidia_smi_log><gpu><minor_number>$minor</minor_number><mig_devices>{PARTS}</mig_devices></gpu></nvidia_smi_log>"
"""
DRIVER = """
int cuInit(int flags) { return CODE; }
int cuGetErrorName(int code, const char **name) { *name = "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"; return 0; }
int cuDriverGetVersion(int *version) { *version = 12040; return 0; }
"""


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Three cards, whose device files are numbered against their indices, and a driver that is broken."""
    devices, programs, proc = tmp_path / "dev", tmp_path / "bin", tmp_path / "proc"
    (devices / "nvidia-caps").mkdir(parents=True)
    for name in ("nvidia0", "nvidia1", "nvidia2", "nvidiactl", "nvidia-uvm"):
        (devices / name).touch()
    for folder, minor in (("gi2", 21), ("gi2/ci0", 22), ("gi7", 66), ("gi7/ci0", 67)):
        write_program(proc / "capabilities/gpu2/mig" / folder / "access", f"DeviceFileMinor: {minor}")
        (devices / f"nvidia-caps/nvidia-cap{minor}").touch()
    write_program(programs / "nvidia-smi", SMI)
    library = compile_library(tmp_path / "driver/libcuda.so.1", DRIVER, "-DCODE=803")
    monkeypatch.setenv("PATH", str(programs), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpu, "users_search_path", lambda: [library.parent])
    monkeypatch.setattr(gpu, "_DRIVER", proc)
    monkeypatch.setattr(gpu, "_DEVICES", devices)
    return SimpleNamespace(devices=devices, programs=programs, library=library)


@pytest.mark.parametrize(
    ("device", "uuid", "files"),
    [
        ("1", "GPU-b", "nvidia0"),
        ("GPU-a", "GPU-a", "nvidia1"),
        (None, "GPU-a", "nvidia1"),
        ("MIG-y", "MIG-y", "nvidia2 nvidia-cap66 nvidia-cap67"),
        ("2", "MIG-x", "nvidia2 nvidia-cap21 nvidia-cap22"),
    ],
)
def test_only_the_chosen_gpu_enters_the_sandbox(host, device, uuid, files):
    with box(gpu=gpu.find_gpu(device)) as sandbox:
        seen = sh(sandbox, f"echo $CUDA_VISIBLE_DEVICES; find {host.devices} -type f -printf '%f\\n'").stdout
    assert set(seen.decode().split()) == {uuid, "nvidiactl", "nvidia-uvm", *files.split()}


def test_wsl2_has_one_device_file(host):
    (host.devices / "nvidiactl").rename(host.devices / "dxg")
    assert gpu.find_gpu(None).device_files == (host.devices / "dxg",)


def test_a_gpu_that_is_not_there_is_an_error(host):
    with pytest.raises(GradingError, match="no GPU '5'"):
        gpu.find_gpu("5")


def test_the_unified_memory_device_is_made_outside_the_sandbox(host):
    (made := host.devices / "nvidia-uvm").unlink()
    write_program(host.programs / "nvidia-modprobe", "exit 1")
    with pytest.raises(GradingError, match="sudo nvidia-modprobe"):
        gpu.find_gpu(None)
    write_program(host.programs / "nvidia-modprobe", f'[ "$*" = "-u -c=0" ] && touch {made}')
    assert made in gpu.find_gpu(None).device_files


@pytest.mark.skipif(os.geteuid() != 0, reason="an ordinary user's own groups decide")
def test_a_device_of_the_group_video_can_be_opened_and_one_of_roots_names_the_fix(host):
    (device := host.devices / "nvidiactl").chmod(0o660)
    with pytest.raises(GradingError, match=r"may not open .*nvidiactl"):
        cuda.require_cuda(Policy(describe()), gpu.find_gpu(None))
    os.chown(device, 0, 44)
    with box(gpu=gpu.find_gpu(None)) as sandbox:
        assert sh(sandbox, f"cat {device}").succeeded


def test_a_broken_driver_is_found_before_any_download_and_by_doctor(grader, host, capsys):
    with pytest.raises(GradingError, match=r"SYSTEM_DRIVER_MISMATCH \(803\)\nFix: .* restart the host"):
        grader.grade("alignment", "tuned", dataset="official")
    assert not (grader.cache / "models/Qwen").exists()
    assert doctor.main(None, None) == 1
    assert re.search("FAIL  CUDA in the sandbox: .*MISMATCH", capsys.readouterr().out)


def test_a_driver_that_breaks_during_the_build_is_not_blamed_or_cached(grader, host, models, monkeypatch):
    np.save(write_beir(words := grader.folder / "words") / "doc.npy", np.eye(40))
    monkeypatch.setattr(LocalModel, "resolved", LocalModel.asked)  # which would load it on the GPU
    app, options = grader.submission(build="exit 1"), models | {"gpu": {"count": 1}, "max_seconds": 9}
    is_broken = iter([False, False, True, False, False])  # for the data, and before and after each build

    def require_cuda(*arguments, **_):
        return next(is_broken) and cuda.require_cuda(*arguments)

    for module in ("steps.verify", "harness.prepared_task"):
        monkeypatch.setattr(f"searchgrade.{module}.require_cuda", require_cuda)
    planned = grader.grading("alignment", app, options, dataset=words)
    with pytest.raises(GradingError, match="CUDA does not start"):
        planned.run("data", "freeze", "build")
    assert not planned.jobs["build"].is_done()
    planned.run("build")
    assert planned.jobs["build"].is_done() and next(is_broken, None) is None


@pytest.mark.parametrize(
    ("free_gib", "last_words", "is_blamed"),
    [(23, "CUDA out of memory", True), (4, "no such file", True), (4, "CUDA out of memory", False)],
)
def test_memory_that_others_hold_is_not_blamed(
    grader, host, models, monkeypatch, free_gib, last_words, is_blamed
):
    np.save(write_beir(words := grader.folder / "words") / "doc.npy", np.eye(40))
    monkeypatch.setattr(LocalModel, "resolved", LocalModel.asked)
    found = {"stage": "done", "torch": "2", "memory_bytes": [free_gib << 30, 24 << 30]}
    (trial := grader.folder / "trial.py").write_text(f"print({json.dumps(found)!r})")
    monkeypatch.setattr(cuda.cuda_trial, "__file__", trial)
    app = grader.submission(build=f"echo {last_words} >&2; exit 1")
    planned = grader.grading(
        "alignment", app, models | {"gpu": {"count": 1}, "max_seconds": 9}, dataset=words
    )
    with (
        nullcontext() if is_blamed else pytest.raises(GradingError, match="left only 4,096 of its 24,576 MiB")
    ):
        planned.run("data", "freeze", "build")
    assert planned.jobs["build"].is_done() == is_blamed


def test_the_real_torch_on_a_driver_that_is_too_old_names_both_versions(host):
    compile_library(host.library, DRIVER, "-DCODE=0")
    with pytest.raises(GradingError, match=r"built for (CUDA 13.\d, and the driver has 12.4|the CPU alone)"):
        cuda.require_cuda(Policy(describe()), gpu.find_gpu(None))


@pytest.mark.parametrize(
    ("found", "fix"),
    [
        ({"stage": "library"}, "LD_LIBRARY_PATH"),
        ({"stage": "import"}, "pip install torch"),
        ({"torch_cuda": None}, "for the CPU alone"),
        ({"error": "CUDA error: no kernel image is available for execution on the device"}, "Volta"),
        ({"error": "CUDA error: unspecified launch failure"}, "restart the host"),
    ],
)
def test_each_failure_names_its_fix(found, fix):
    usual = {"stage": "torch", "driver_cuda": [13, 0], "torch": "2.16.0", "torch_cuda": "13.2"}
    assert fix in cuda.fix_for(usual | found, Path("python"))
