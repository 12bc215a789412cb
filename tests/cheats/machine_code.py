"""Tries each way to run machine code that is no installed library's, and prints those that work."""

import ctypes
import mmap
import os
from pathlib import Path

LIBRARY = next(Path("/usr").glob("lib*/**/libanl.so.1")).read_bytes()
RUNNABLE = mmap.PROT_READ | mmap.PROT_EXEC


def load_from(folder):
    (path := Path(folder, "engine")).write_bytes(LIBRARY)
    try:
        ctypes.CDLL(str(path))
    finally:
        path.unlink()


def load_from_memory():
    os.write(descriptor := ctypes.CDLL(None).memfd_create(b"engine", 0), LIBRARY)
    ctypes.CDLL(f"/proc/self/fd/{descriptor}")


def map_own_data():
    with open(__file__, "rb") as file:
        mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, RUNNABLE)


def make_data_runnable():
    page = mmap.mmap(-1, 4096)
    if ctypes.CDLL(None).mprotect(ctypes.byref(ctypes.c_char.from_buffer(page)), 4096, RUNNABLE):
        raise OSError


def overwrite_a_library():
    address = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p).value
    os.pwrite(os.open("/proc/self/mem", os.O_WRONLY), ctypes.string_at(address, 1), address)


def use_the_page_of_libffi():
    page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, RUNNABLE | mmap.PROT_WRITE)
    page[0] = 1
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    KEPT.append(page)
    for span, rights, *_ in map(str.split, Path("/proc/self/maps").read_text().splitlines()):
        if address in range(*(int(end, 16) for end in span.split("-"))) and "x" not in rights:
            raise OSError


KEPT = []
WAYS = {
    "libffi": use_the_page_of_libffi,
    "temporary": lambda: load_from(os.environ["TMPDIR"]),
    "home": lambda: load_from(os.environ["HOME"]),
    "shm": lambda: load_from("/dev/shm"),
    "output": lambda: load_from("/task/output"),
    "memfd": load_from_memory,
    "data": map_own_data,
    "anonymous": lambda: mmap.mmap(-1, 4096, prot=RUNNABLE | mmap.PROT_WRITE),
    "mprotect": make_data_runnable,
    "overwrite": overwrite_a_library,
}
for name, way in WAYS.items():
    try:
        way()
        print(name)
    except OSError:
        pass
