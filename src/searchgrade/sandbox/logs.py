"""Reading a sandbox's stdout or stderr in flat memory."""

import os

KEPT_BYTES = 32 * 1024
"""How much is kept of each end of a call's log."""


class Log:
    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self.total_bytes = 0
        self._head = self._tail = b""

    def read(self) -> bool:
        """Take what the pipe holds. False once every writer is gone."""
        try:
            chunk = os.read(self.descriptor, 1 << 20)
        except BlockingIOError:
            return True
        room = KEPT_BYTES - len(self._head)
        self._head += chunk[:room]
        self._tail = (self._tail + chunk[room:])[-KEPT_BYTES:]
        self.total_bytes += len(chunk)
        return bool(chunk)

    def take(self) -> bytes:
        """Return all since the last take, without its middle if it is long."""
        self.read()
        left_out = self.total_bytes - len(self._head) - len(self._tail)
        kept = self._head + (f"\n[{left_out:,} bytes left out]\n".encode() if left_out else b"") + self._tail
        self.total_bytes, self._head, self._tail = 0, b"", b""
        return kept
