"""The resident service: detach, load the index once, and answer run.sh over FIFOs.

A request is NUL-terminated fields: the client's process id, its working folder, the number of its
arguments, and those. The service writes the output file, then one line to the client's reply FIFO: the
process id and, on failure, a message.
"""

import contextlib
import fcntl
import gc
import os
import select
import sys
from collections.abc import Iterator

REPLY_FIFOS = 64  # made ahead, because mkfifo would cost run.sh a process; it picks one by its id


def main(index_dir: str) -> None:
    folder = os.path.join(index_dir, "service")
    with contextlib.suppress(FileExistsError):
        os.mkdir(folder)
    requests = _open_fifo(f"{folder}/requests")
    replies = [_open_fifo(f"{folder}/reply.{slot}") for slot in range(REPLY_FIFOS)]
    try:
        fcntl.flock(requests, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return  # another client has just started the service
    _detach(folder)

    gc.disable()  # loading makes many objects and little garbage
    # Imported only now: if a slow start costs the first client its life, the service still comes up.
    from calls import Calls

    calls = Calls(index_dir)
    gc.freeze()
    gc.enable()
    for client, working_folder, arguments in _read_requests(requests):
        error = ""
        try:
            calls.answer(working_folder, arguments)
        except Exception as failure:  # one bad call must not end the service
            error = " ".join(f"{type(failure).__name__}: {failure}".split())[:1000]
        with contextlib.suppress(BlockingIOError):
            os.write(replies[client % REPLY_FIFOS], f"{client} {error}\n".encode(errors="backslashreplace"))


def _open_fifo(path: str) -> int:
    with contextlib.suppress(FileExistsError):
        os.mkfifo(path, 0o600)
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)


def _detach(folder: str) -> None:
    """Return in a child that has left the client's session and pipes."""
    log = os.open(f"{folder}/log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    if os.fork():
        os._exit(0)
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    with open(f"{folder}/pid", "w") as file:
        print(os.getpid(), file=file)


def _read_requests(fifo: int) -> Iterator[tuple[int, str, list[str]]]:
    """Ends once the FIFO is deleted, with its index or by a new build."""
    pending = b""
    while os.fstat(fifo).st_nlink:
        if not select.select([fifo], [], [], 5)[0]:
            continue
        fields = (pending + os.read(fifo, 1 << 16)).split(b"\0")
        while len(fields) > 3 and len(fields) > (end := 3 + int(fields[2])):
            yield int(fields[0]), os.fsdecode(fields[1]), [os.fsdecode(field) for field in fields[3:end]]
            del fields[:end]
        pending = b"\0".join(fields)


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
