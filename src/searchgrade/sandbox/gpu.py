"""Finding the one NVIDIA GPU that a grading asked for."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from searchgrade.errors import GradingError

_DRIVER = Path("/proc/driver/nvidia/gpus")
_FIX = "To grade on the CPU instead, set the task's `gpu` to null."


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    minor: int

    @property
    def device_files(self) -> list[Path]:
        return [Path("/dev", name) for name in (f"nvidia{self.minor}", "nvidiactl", "nvidia-uvm")]


def find_gpu(device: str | None) -> Gpu:
    """Return the GPU with this index or UUID; without one, the first that this process may use."""
    command = ["nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise GradingError(f"A GPU was asked for, but nvidia-smi finds none ({error}). {_FIX}") from error
    # A scheduler says which devices it granted through CUDA_VISIBLE_DEVICES.
    wanted = device or os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    for line in listing.splitlines():
        index, uuid, name = line.split(", ", 2)
        if wanted in (index, uuid):
            return Gpu(uuid, name, _minor(uuid))
    raise GradingError(f"There is no GPU {wanted!r}. This host has: {listing.strip() or 'none'}. {_FIX}")


def _minor(uuid: str) -> int:
    """Return the number of the device file, which need not equal nvidia-smi's index."""
    for information in _DRIVER.glob("*/information"):
        text = information.read_text()
        if uuid in text and (match := re.search(r"Device Minor:\s*(\d+)", text)):
            return int(match[1])
    raise GradingError(f"{_DRIVER} does not list {uuid}, so its device file is unknown. {_FIX}")
