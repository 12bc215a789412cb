"""The file system and namespaces that a submission sees, as arguments to bubblewrap."""

import functools
import glob
import os
import shutil
import subprocess
from pathlib import Path

from searchgrade.sandbox import covered
from searchgrade.sandbox.host import IS_LINUX
from searchgrade.sandbox.interpreter import Interpreter
from searchgrade.sandbox.libraries import SYSTEM_FOLDERS
from searchgrade.sandbox.spec import INBOX, Spec, Unenforceable

NOBODY = 65534
CONDA = Path("/opt/conda")
INSTALL = "sudo apt-get install bubblewrap libseccomp2"

_SYSCTL = Path("/proc/sys")
_OPTIONAL = (
    *("/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime", "/etc/protocols", "/etc/services"),
    *("/sys/devices/system/cpu", "/etc/crypto-policies", *glob.glob("/etc/java*")),
)
_WRITTEN = {
    "/etc/passwd": f"nobody:x:{NOBODY}:{NOBODY}::/:/bin/sh",
    "/etc/group": f"nobody:x:{NOBODY}:",
    "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files",
}
_FOR_GPU = ("/sys/bus/pci", "/sys/devices", "/sys/module")


def _namespaces() -> list[str]:
    arguments = ["--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    arguments += ["--as-pid-1", "--new-session", "--die-with-parent", "--hostname", "sandbox"]
    if os.geteuid():
        return [*arguments, "--unshare-user", "--uid", str(NOBODY), "--gid", str(NOBODY)]
    # Root mapped to another id would still own /dev/null and /proc, so the launcher really changes user.
    arguments += ["--cap-drop", "ALL"]
    return arguments + [
        word for name in ("SETUID", "SETGID", "CHOWN") for word in ("--cap-add", f"CAP_{name}")
    ]


@functools.cache
def require_bubblewrap() -> str:
    """Return bubblewrap's path, once it has shown that it can make the namespaces here."""
    if not IS_LINUX:
        raise Unenforceable("The limits need Linux.", "grade on a Linux host or in a Linux virtual machine.")
    if not (program := shutil.which("bwrap")):
        raise Unenforceable("bubblewrap is not installed.", INSTALL)
    mounts = ["--ro-bind", "/", "/", "--proc", "/proc", "--tmpfs", "/dev"]
    trial = subprocess.run([program, *_namespaces(), *mounts, "true"], capture_output=True, text=True)
    if trial.returncode:
        raise Unenforceable(f"bubblewrap cannot make a sandbox: {trial.stderr.strip()}", _fix(trial.stderr))
    return program


@functools.cache
def _has_size() -> bool:
    """Say whether bubblewrap can limit a tmpfs, as it can from version 0.7."""
    return b"--size" in subprocess.run([require_bubblewrap(), "--help"], capture_output=True).stdout


def _fix(complaint: str) -> str:
    if "Unknown option" in complaint:
        return "install bubblewrap 0.4 or later, for example from conda-forge."
    for name, blocking, wanted in (
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),  # Ubuntu, from 23.10
        ("kernel.unprivileged_userns_clone", "0", "1"),
        ("user.max_user_namespaces", "0", "10000"),
    ):
        setting = _SYSCTL / name.replace(".", "/")
        if setting.exists() and setting.read_text().strip() == blocking:
            return f"user namespaces are restricted here; allow them with: sudo sysctl -w {name}={wanted}"
    return "in a container, start it with --privileged; elsewhere, allow user namespaces or run as root."


def search_path(interpreter: Interpreter) -> str:
    own = [str(interpreter.executable.parent)]
    first = own if CONDA in interpreter.roots else [f"{CONDA}/bin", *own]
    return ":".join(dict.fromkeys([*first, "/usr/local/bin", "/usr/bin", "/bin"]))


def python_links(interpreter: Interpreter, prefix: Path) -> dict[str, str]:
    """Return links that make `prefix` act as the interpreter's own prefix."""
    links = {f"{prefix}/bin/{name}": str(interpreter.executable.resolve()) for name in ("python", "python3")}
    if interpreter.is_venv:  # Python looks for pyvenv.cfg beside the path that it was called by
        links |= {
            str(prefix / name): str(interpreter.prefix / name) for name in ("pyvenv.cfg", "lib", "lib64")
        }
    return links


def _system(spec: Spec) -> tuple[dict[str, Path], dict[str, str], dict[str, Path]]:
    """Return which of the host's own files are mounted, which are linked, and which are covered up."""
    interpreter = spec.policy.interpreter
    links = {path: os.readlink(path) for path in SYSTEM_FOLDERS if os.path.islink(path)}
    wanted = [*SYSTEM_FOLDERS, *_OPTIONAL, *(_FOR_GPU if spec.gpu else ()), *map(str, interpreter.roots)]
    wanted += [str(file) for libraries in spec.libraries for file in libraries.files]
    mounts = {path: Path(path) for path in wanted if path not in links and os.path.exists(path)}
    if CONDA not in interpreter.roots:
        links |= python_links(interpreter, CONDA)
    secrets = {*spec.policy.private, *covered.our_code(interpreter)}
    if spec.only_scripts is not None:
        secrets |= covered.compilers(interpreter)
    real = {os.path.realpath(path) for path in secrets if os.path.exists(path)}
    covers: dict[str, Path] = {}
    for inside, source in ((inside, os.path.realpath(path)) for inside, path in mounts.items()):
        beneath = [path for path in real if path.startswith(f"{source}/")]
        folders = tuple(f"{path}/" for path in beneath)  # what lies in a covered folder needs no cover
        covers |= {
            inside + path[len(source) :]: Path(path) for path in beneath if not path.startswith(folders)
        }
    return mounts, links, {inside: path for inside, path in covers.items() if inside not in mounts}


def _forking(spec: Spec) -> dict[str, str]:
    """Return a file that gives `multiprocessing` the default of Python 3.13 where only one process may run.

    Under the later default a mere lock, such as that of a progress bar, starts a second process.
    """
    default = '\ncontext._default_context._default_context = get_context("fork")'
    base = spec.policy.interpreter.base_prefix
    files = base.glob("lib*/python3.??/multiprocessing/__init__.py") if spec.single_process else ()
    return {str(path): file.read_text() + default for file in files for path in (file, file.resolve())}


def command(spec: Spec, scratch: Path, memory_bytes: int) -> tuple[list[str], dict[str, int]]:
    """Return the command, and the size of each tmpfs that the launcher must mount as bubblewrap cannot."""
    mounts, links, covers = _system(spec)
    emptied = [inside for inside, path in covers.items() if path.is_dir()]
    mounts |= {inside: Path(os.devnull) for inside in covers.keys() - emptied}
    for number, (inside, text) in enumerate((_WRITTEN | _forking(spec)).items()):
        mounts[inside] = scratch / f"file-{number}"
        mounts[inside].write_text(f"{text}\n")
        mounts[inside].chmod(0o644)
    mounts |= {**spec.read_only, INBOX: scratch / "inbox"}
    # /dev/shm is larger than memory so that the memory limit is the one that it meets.
    sizes = {"/dev/shm": 2 * memory_bytes, **spec.tmpfs_bytes}

    steps = {"/dev": ["--dev"], "/proc": ["--proc"], "/tmp": ["--dir"]}
    steps |= {path: ["--tmpfs"] for path in (*emptied, *sizes)}
    steps |= {path: ["--ro-bind", str(source)] for path, source in mounts.items()}
    steps |= {str(path): ["--dev-bind", str(path)] for path in (spec.gpu.device_files if spec.gpu else ())}
    steps |= {path: ["--symlink", target] for path, target in {**links, **spec.links}.items()}
    if _has_size():
        steps |= {path: ["--size", str(size), "--tmpfs"] for path, size in sizes.items()}
        unsized = {}
    else:  # one with a mount in it, as only scratch space has, stays at half of the host's memory
        parents = {str(parent) for path in steps for parent in Path(path).parents}
        unsized = {path: size for path, size in sizes.items() if path not in parents}

    arguments = [require_bubblewrap(), *_namespaces()]
    for path in sorted(steps, key=lambda path: path.split("/")):  # a parent before what lies in it
        # bubblewrap would make a file's missing parents for their owner alone.
        arguments += ["--dir", os.path.dirname(path), *steps[path], path]
    for path in ("/", "/dev", *emptied):  # each is a tmpfs without a size
        arguments += ["--remount-ro", path]
    if spec.only_scripts is not None:
        arguments += ["--remount-ro", "/proc"]  # /proc/self/mem can write to code
    if spec.only_scripts is not None or unsized:
        arguments += ["--cap-add", "CAP_SYS_ADMIN"]  # with which the launcher mounts, before it gives it up
    return arguments, unsized
