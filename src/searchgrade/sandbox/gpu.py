"""Finding the one NVIDIA GPU that a grading asked for, and the files that a sandbox needs to use it."""

import os
import re
import stat
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from searchgrade.errors import GradingError
from searchgrade.sandbox.libraries import Libraries, users_search_path

_DRIVER, _DEVICES = Path("/proc/driver/nvidia"), Path("/dev")
_LISTED = re.compile(r"^\s*(GPU|MIG) (?:(\d+): (.*)|(\S+) +Device +(\d+):) \(UUID: (\S+)\)", re.MULTILINE)


class GpuFault(GradingError):
    """The GPU cannot be used, which is never a submission's fault."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}\nFix: {fix} To grade on the CPU instead, set the task's `gpu` to null.")
        self.cause, self.fix = cause, fix


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    device_files: tuple[Path, ...]
    libraries: Libraries
    """The driver's, if only LD_LIBRARY_PATH leads to them."""

    @property
    def groups(self) -> list[int]:
        """Return the groups, other than root's, that a user needs to open the device files."""
        statuses = [file.stat() for file in self.device_files]
        return sorted({one.st_gid for one in statuses if not one.st_mode & stat.S_IROTH} - {0})


def _ask_driver(*arguments: str) -> str:
    try:
        run = subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True)
    except OSError as error:
        raise GpuFault(
            "A GPU was asked for, but there is no nvidia-smi.",
            "use a host with an NVIDIA GPU and its driver. To only download here, run the target `fetch`.",
        ) from error
    if run.returncode:
        raise GpuFault(
            f"nvidia-smi fails: {(run.stdout + run.stderr).strip():.300}",
            "if the driver was just updated, restart the host; else install it again.",
        )
    return run.stdout


def find_gpu(device: str | None) -> Gpu:
    """Return the GPU or MIG instance with this index or UUID, or else the first that may be used."""
    listing = _ask_driver("-L")
    # A scheduler says which devices it granted through CUDA_VISIBLE_DEVICES.
    wanted = device or os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    cards: list[list[tuple[str, ...]]] = []
    for line in _LISTED.findall(listing):
        cards.append([line]) if line[0] == "GPU" else cards[-1].append(line)
    for (_, index, name, _, _, uuid), *instances in cards:
        is_named = wanted in (index, uuid)
        for *_, size, number, part in instances:  # a card that is divided computes only in its parts
            if is_named or wanted == part:
                return Gpu(part, f"{name}, MIG {size}", _files(uuid, int(number)), _driver_libraries())
        if is_named:
            return Gpu(uuid, name, _files(uuid, None), _driver_libraries())
    raise GpuFault(
        f"There is no GPU {wanted!r}. This host has: {listing.strip() or 'none'}", "name one of them."
    )


def _files(uuid: str, instance: int | None) -> tuple[Path, ...]:
    if (of_wsl := _DEVICES / "dxg").exists() and not (_DEVICES / "nvidiactl").exists():
        return (of_wsl,)
    card = ElementTree.fromstring(_ask_driver("-q", "-x", "-i", uuid))
    minor = card.findtext("gpu/minor_number")  # which need not equal the index
    names = [f"nvidia{minor}", "nvidiactl", "nvidia-uvm"]
    if instance is not None:
        part = card.findall("gpu/mig_devices/mig_device")[instance]
        outer = _DRIVER / f"capabilities/gpu{minor}/mig/gi{part.findtext('gpu_instance_id')}"
        for folder in (outer, outer / f"ci{part.findtext('compute_instance_id')}"):
            (number,) = re.findall(r"DeviceFileMinor: (\d+)", (folder / "access").read_text())
            names.append(f"nvidia-caps/nvidia-cap{number}")
    files = tuple(_DEVICES / name for name in names)
    if not files[2].exists():
        # CUDA does the same on its first start, but cannot in the sandbox.
        with suppress(OSError):
            subprocess.run(["nvidia-modprobe", "-u", "-c=0"], capture_output=True)
    if missing := [file for file in files if not file.exists()]:
        raise GpuFault(f"{missing[0]} is missing.", "run `sudo nvidia-modprobe -u -c=0`.")
    return files


def _driver_libraries() -> Libraries:
    for folder in users_search_path():
        if (folder / "libcuda.so.1").exists():
            files = (
                file for kind in ("cuda", "nvidia-", "dxcore") for file in folder.glob(f"lib{kind}*.so*")
            )
            return Libraries(tuple(sorted(files)), (folder,))
    return Libraries()
