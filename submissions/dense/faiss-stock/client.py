"""Pass the arguments to the service, which the first call starts."""

import os
import socket
import sys


def connect(index_dir: str) -> socket.socket:
    path = os.path.join(index_dir, "service.sock")
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(path):
        start_service(index_dir, path)
        connection.connect(path)
    return connection


def start_service(index_dir: str, path: str) -> None:
    """Listen here and hand the socket over, so that the call can queue up while the index loads."""
    import subprocess

    if os.path.exists(path):
        os.unlink(path)
    with socket.socket(socket.AF_UNIX) as listener, open(os.path.join(index_dir, "service.log"), "w") as log:
        listener.bind(path)
        listener.listen()
        command = [sys.executable, os.path.join(os.path.dirname(__file__), "serve.py"), index_dir]
        service = subprocess.Popen(
            command, stdin=listener.fileno(), stdout=log, stderr=log, start_new_session=True
        )
    with open(os.path.join(index_dir, "service.pid"), "w") as file:
        print(service.pid, file=file)


def main() -> None:
    if "--index-dir" not in sys.argv[:-1]:
        sys.exit("--index-dir is missing")
    with connect(sys.argv[sys.argv.index("--index-dir") + 1]) as connection:
        connection.sendall(os.fsencode("\0".join([os.getcwd(), *sys.argv[1:]])))
        connection.shutdown(socket.SHUT_WR)
        reply = connection.recv(4096)
    if reply != b"ok":
        sys.exit(reply.decode(errors="replace") or "The service stopped. See service.log in the index.")


if __name__ == "__main__":
    main()
