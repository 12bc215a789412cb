"""Two ways to read a batch of scattered rows. Both ask for all rows before they wait for any."""

import contextlib
import ctypes
import mmap
import os

import numpy as np

PAGE = 4096  # direct reads must be aligned to the disk's sectors, which are at most this large
CACHEABLE_BYTES = 256 << 20
RWF_NOWAIT = 8  # which os.preadv does not take in conda's Python
# Linux's asynchronous I/O has no wrapper in libc or Python: io_setup, io_submit and io_getevents by number.
SYSTEM_CALLS = {"x86_64": (206, 209, 208), "aarch64": (0, 2, 4)}
# struct iocb. The fields that are left out stay zero, which asks for a plain read.
REQUEST = np.dtype(
    {
        "names": ["needed", "file", "buffer", "length", "offset"],
        "formats": ["u8", "u4", "u8", "u8", "i8"],
        "offsets": [0, 20, 24, 32, 40],
        "itemsize": 64,
    }
)
# struct io_event, whose first field echoes the request's.
EVENT = np.dtype({"names": ["needed", "result"], "formats": ["i8", "i8"], "offsets": [0, 16], "itemsize": 32})


class CachedReader:
    """Reads through the page cache, which works everywhere."""

    def __init__(self, path: str, row_bytes: int) -> None:
        self._row_bytes = row_bytes
        self._file = os.open(path, os.O_RDONLY)
        os.posix_fadvise(self._file, 0, 0, os.POSIX_FADV_RANDOM)

    def read(self, rows: np.ndarray) -> np.ndarray:
        offsets = (rows * self._row_bytes).tolist()
        for offset in offsets:
            os.posix_fadvise(self._file, offset, self._row_bytes, os.POSIX_FADV_WILLNEED)
        block = np.empty((len(rows), self._row_bytes), np.uint8)
        for row, offset in zip(block, offsets, strict=True):
            os.preadv(self._file, [row.data], offset)
        return block

    def is_served_from_memory(self) -> bool:
        """Whether the file fits in the page cache, or lies there already."""
        size = os.fstat(self._file).st_size
        if size <= CACHEABLE_BYTES:
            return True
        # A probe that misses starts a read, so probe other places each time.
        offsets = range(int.from_bytes(os.urandom(4), "little") % (size // 16), size, size // 16)
        byte, read = ctypes.c_char(), ctypes.CDLL(None).preadv2
        vector = (ctypes.c_size_t * 2)(ctypes.addressof(byte), 1)
        cached = sum(read(self._file, vector, 1, ctypes.c_long(at), RWF_NOWAIT) == 1 for at in offsets)
        return cached > len(offsets) / 2


class DirectReader:
    """Reads past the page cache, a batch in one system call. A full cache makes each row evict another."""

    def __init__(self, path: str, row_bytes: int, most_rows: int) -> None:
        self._row_bytes = row_bytes
        setup, self._submit, self._wait = SYSTEM_CALLS[os.uname().machine]
        self._syscall = ctypes.CDLL(None, use_errno=True).syscall
        context = np.zeros(1, np.uint64)
        self._call(setup, most_rows, context.ctypes.data)
        self._context = int(context[0])

        self._stride = row_bytes if row_bytes % PAGE == 0 else (row_bytes // PAGE + 2) * PAGE
        self._buffer = np.frombuffer(mmap.mmap(-1, most_rows * self._stride, mmap.MAP_PRIVATE), np.uint8)
        self._rows_by_start = np.lib.stride_tricks.sliding_window_view(self._buffer, row_bytes)
        self._starts = self._stride * np.arange(most_rows)
        self._requests = np.zeros(most_rows, REQUEST)
        self._requests["file"] = os.open(path, os.O_RDONLY | os.O_DIRECT)
        self._requests["buffer"] = self._buffer.ctypes.data + self._starts
        self._addresses = self._requests.ctypes.data + REQUEST.itemsize * np.arange(most_rows)
        self._events = np.zeros(most_rows, EVENT)

    def read(self, rows: np.ndarray) -> np.ndarray:
        """The result is valid until the next read."""
        count = len(rows)
        offsets = rows * self._row_bytes
        skipped = offsets % PAGE
        requests = self._requests[:count]
        requests["offset"] = offsets - skipped
        requests["needed"] = needed = skipped + self._row_bytes
        requests["length"] = needed + -needed % PAGE

        done = 0
        while done < count:  # the kernel may take fewer requests than it is offered
            taken = self._call(self._submit, self._context, count - done, self._addresses[done:].ctypes.data)
            end = done + taken
            while done < end:
                with contextlib.suppress(InterruptedError):
                    events = self._events[done:].ctypes.data
                    done += self._call(self._wait, self._context, end - done, end - done, events, 0)
        if (self._events["result"][:count] < self._events["needed"][:count]).any():
            raise OSError("a direct read of the vectors failed")
        if self._stride == self._row_bytes:
            return self._buffer[: count * self._stride].reshape(count, -1)
        return self._rows_by_start[self._starts[:count] + skipped]

    def _call(self, *arguments: int) -> int:
        result = self._syscall(*map(ctypes.c_long, arguments))
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result


def fastest_reader(path: str, row_bytes: int, most_rows: int) -> CachedReader | DirectReader:
    cached = CachedReader(path, row_bytes)
    if not cached.is_served_from_memory():
        # Not every processor, file system and sandbox allows direct reads.
        with contextlib.suppress(KeyError, OSError):
            direct = DirectReader(path, row_bytes, most_rows)
            direct.read(np.zeros(1, np.int64))
            return direct
    return cached
