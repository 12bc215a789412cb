"""Runs in a sandbox: starts CUDA, computes with torch, and prints as JSON how far it came.

It runs on the submission's interpreter, so it uses only the standard library of Python 3.8, and torch.
"""

from __future__ import annotations

import ctypes
import json


def attempt(found: dict[str, object]) -> None:
    found["stage"] = "library"
    cuda, version, name = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_char_p()

    found["stage"] = "driver"
    if code := cuda.cuInit(0):
        cuda.cuGetErrorName(code, ctypes.byref(name))
        raise OSError(f"cuInit gives {(name.value or b'error').decode()} ({code})")
    cuda.cuDriverGetVersion(ctypes.byref(version))
    found["driver_cuda"] = [version.value // 1000, version.value % 1000 // 10]

    found["stage"] = "import"
    import torch

    found.update(stage="torch", torch=torch.__version__, torch_cuda=torch.version.cuda)
    ones = torch.ones((8, 8), device="cuda")
    if (ones @ ones).sum().item() != 512:
        raise ArithmeticError("a product of two matrices came out wrong")
    found.update(stage="done", memory_bytes=torch.cuda.mem_get_info())


if __name__ == "__main__":
    report: dict[str, object] = {}
    try:
        attempt(report)
    except Exception as error:
        report["error"] = str(error).strip().partition("\n")[0]
    print(json.dumps(report))
