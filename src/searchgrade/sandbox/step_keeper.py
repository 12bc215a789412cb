"""The two ends of a sandbox in a Slurm job step. Each is a small process without site packages.

The keeper is the step's task. It starts the sandbox, and outlives it so that the step's cgroup can be read.
The stand-in is the grader's child. It hands its pipes to the keeper, and exits when the sandbox does.
"""

import mmap
import os
import socket
import sys

if __name__ == "__main__":
    sys.path.append(os.path.dirname(__file__))
    import launcher
else:
    from searchgrade.sandbox import launcher  # type: ignore[no-redef,unused-ignore]

CHANNEL = 3
"""The descriptor at which the sandbox finds its channel."""


def keep(name: str) -> None:
    grader, held = socket.socket(socket.AF_UNIX), []
    grader.connect(f"\0{name}")
    while (message := launcher.receive(grader))[0]:
        request, descriptors = message
        if "hold_bytes" in request:
            held.append(mmap.mmap(-1, request["hold_bytes"], mmap.MAP_PRIVATE | mmap.MAP_POPULATE))
            launcher.send(grader, {})
            continue
        *passed, stand_in = descriptors
        moves = [(os.POSIX_SPAWN_DUP2, descriptor, place) for place, descriptor in enumerate(passed)]
        command = request["command"]
        child = os.posix_spawn(command[0], command, request["environment"], file_actions=moves)
        for descriptor in passed:
            os.close(descriptor)
        os.waitpid(child, 0)
        os.close(stand_in)


def stand_in(keeper: int, channel: int, command: list[str]) -> None:
    alive, keepers_end = os.pipe()
    passed = [0, 1, 2, channel, keepers_end]
    environment = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    with socket.socket(fileno=keeper) as connection:
        launcher.send(connection, {"command": command, "environment": environment}, passed)
    for descriptor in passed:
        os.close(descriptor)
    os.read(alive, 1)
    os._exit(0)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        keep(sys.argv[1])
    else:
        stand_in(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
