"""Starting CUDA in a real sandbox, so that a broken driver is never taken for a broken submission."""

import json
from pathlib import Path
from typing import Any

from searchgrade.sandbox import cuda_trial
from searchgrade.sandbox.gpu import Gpu, GpuFault
from searchgrade.sandbox.session import open_sandbox
from searchgrade.sandbox.spec import Policy, Spec

_SECONDS = 300
_MEMORY_BYTES = 8 << 30
_TRIALS_OWN_BYTES, _TOLERATED_SHARE = 1 << 30, 0.1
_RESTART = "check the GPU with nvidia-smi, end what hangs on it, and restart the host if that does not help."


def require_cuda(policy: Policy, gpu: Gpu, *, unshared: bool = False) -> str:
    """Return what was tried, or raise GpuFault unless torch can compute on the GPU in a sandbox.

    With `unshared`, it is a fault too if other programs hold much of the GPU's memory.
    """
    spec = Spec(policy, _MEMORY_BYTES, 2, 512, 1 << 20, tmpfs_bytes={"/tmp": 1 << 30}, gpu=gpu)
    with open_sandbox(spec) as sandbox:
        if closed := sandbox.call(
            ["sh", "-c", 'for f; do [ -r "$f" ] || echo "$f"; done', "sh", *map(str, gpu.device_files)],
            _SECONDS,
        ).stdout.split():
            raise GpuFault(
                f"The sandbox's user may not open {closed[0].decode()}.",
                "join the group that owns it (`sudo usermod -aG video $USER`, then log in again), or let all "
                "users open it.",
            )
        call = sandbox.call(["python", "-I", "-c", Path(cuda_trial.__file__).read_text()], _SECONDS)
    if not call.succeeded:
        said = call.stderr.decode(errors="replace").strip()[-300:]
        raise GpuFault(
            f"Starting CUDA in the sandbox ended with {call.ending}, status {call.exit_code}. {said}",
            _RESTART,
        )
    found = json.loads(call.stdout.splitlines()[-1])
    if found["stage"] != "done":
        python = policy.interpreter.executable
        raise GpuFault(f"CUDA does not start in the sandbox: {found['error']:.300}", fix_for(found, python))
    free_bytes, total_bytes = found["memory_bytes"]
    if unshared and total_bytes - free_bytes > _TRIALS_OWN_BYTES + _TOLERATED_SHARE * total_bytes:
        raise GpuFault(
            f"The GPU ran out of memory while other programs left only {free_bytes >> 20:,} of its "
            f"{total_bytes >> 20:,} MiB, so there is no measurement.",
            "end those programs, or name another GPU.",
        )
    return f"{gpu.name}, with torch {found['torch']}"


def fix_for(found: dict[str, Any], python: Path) -> str:
    """Return the fix for what `cuda_trial` reported."""
    if found["stage"] == "library":
        return "install the driver's libcuda.so.1, or name its folder in LD_LIBRARY_PATH."
    if found["stage"] == "driver":
        return f"if the driver was just updated, restart the host; else {_RESTART}"
    if found["stage"] == "import":
        return f"run `{python} -m pip install torch`."
    major, minor = found["driver_cuda"]
    other_build = (
        f"{python} -m pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/cu126"
    )
    if not found["torch_cuda"]:
        return f"torch {found['torch']} is built for the CPU alone. Run `{other_build}`."
    if int(found["torch_cuda"].split(".")[0]) > major:
        return (
            f"torch {found['torch']} is built for CUDA {found['torch_cuda']}, and the driver has "
            f"{major}.{minor}. Update the driver (CUDA 13 needs version 580), or run `{other_build}`."
        )
    if "kernel image" in found["error"] or "ARCH_MISMATCH" in found["error"]:
        return (
            f"torch {found['torch']} has no code for this GPU. For one as old as Volta, run `{other_build}`."
        )
    return _RESTART
