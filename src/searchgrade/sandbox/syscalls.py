"""The seccomp filter: system calls that would lift a limit or keep state outside the sandbox."""

import errno
import mmap
import os
import socket
import tempfile

from searchgrade.sandbox.spec import Spec, Unenforceable

_CLONE_THREAD = 0x00010000
_CLONE_NEWUSER = 0x10000000
_MADV_COLD, _MADV_PAGEOUT = 20, 21
_PROT_WRITE, _PROT_EXEC, _SHM_EXEC = 2, 4, 0o100000
_INT = 0xFFFFFFFF  # the kernel ignores the upper half of an int argument, so the filter must too

# Callers fall back from ENOSYS. A filter cannot read clone3's flags; io_uring's workers ignore the CPU
# mask; keyrings are not emptied with the namespaces.
_ABSENT = (
    *("clone3", "io_uring_setup", "io_uring_enter", "io_uring_register"),
    *("add_key", "request_key", "keyctl", "bpf", "perf_event_open", "userfaultfd", "process_madvise"),
)
# A worker ends by exiting or by being killed, so at one of these it is alive beside its parent.
_ENDINGS = ("exit", "exit_group", "kill", "tkill", "tgkill", "pidfd_send_signal")


def compile_filter(spec: Spec) -> bytes:
    """Return the BPF program. With `single_process`, new threads and process endings wait for the grader."""
    try:
        import pyseccomp as seccomp
    except (RuntimeError, OSError) as error:
        raise Unenforceable("libseccomp is missing.", "sudo apt-get install libseccomp2") from error

    def has(argument: int, mask: int, value: int) -> seccomp.Arg:
        return seccomp.Arg(argument, seccomp.MASKED_EQ, mask, value)

    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    refuse = seccomp.ERRNO(errno.EPERM)
    for name in _ABSENT:
        rules.add_rule(seccomp.ERRNO(errno.ENOSYS), name)
    # Reported as done and ignored, since libraries that pin their threads treat a refusal as fatal.
    rules.add_rule(seccomp.ERRNO(0), "sched_setaffinity")
    for name in ("clone", "unshare"):  # a new user namespace may mount a tmpfs of its own
        rules.add_rule(refuse, name, has(0, _CLONE_NEWUSER, _CLONE_NEWUSER))
    rules.add_rule(refuse, "socket", has(0, _INT, socket.AF_VSOCK))  # crosses network namespaces
    rules.add_rule(refuse, "prlimit64", has(0, _INT, 1))  # process 1 is the launcher
    # Evicting a shared file would slow a reference that is timed next, or leave a note for a later round.
    rules.add_rule(seccomp.ERRNO(0), "fadvise64", has(3, _INT, os.POSIX_FADV_DONTNEED))
    for advice in (_MADV_COLD, _MADV_PAGEOUT):
        rules.add_rule(seccomp.ERRNO(0), "madvise", has(2, _INT, advice))
    if spec.only_scripts is not None:
        rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "memfd_create")  # a file that lies on no noexec mount
    if not spec.may_run_memory:
        # Code can then come only from an unchanged file on a mount that allows it: an installed library.
        executable, writable = has(2, _PROT_EXEC, _PROT_EXEC), _PROT_EXEC | _PROT_WRITE
        for flag in (mmap.MAP_ANONYMOUS, mmap.MAP_SHARED):
            rules.add_rule(refuse, "mmap", has(2, writable, _PROT_EXEC), has(3, flag, flag))
        # The grader answers these, since libffi must be given a page. See `workers.spare_page`.
        answer = seccomp.NOTIFY if spec.single_process else refuse
        rules.add_rule(answer, "mmap", has(2, writable, writable))
        for name in ("mprotect", "pkey_mprotect"):
            rules.add_rule(refuse, name, executable)
        rules.add_rule(refuse, "shmat", has(2, _SHM_EXEC, _SHM_EXEC))
        for name in ("personality", "ptrace"):
            rules.add_rule(seccomp.ERRNO(errno.ENOSYS), name)
    if spec.single_process:
        rules.add_rule(seccomp.NOTIFY, "clone", has(0, _CLONE_THREAD, _CLONE_THREAD))
        for name in _ENDINGS:
            rules.add_rule(seccomp.NOTIFY, name)
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def number(name: str) -> int:
    import pyseccomp as seccomp

    return int(seccomp.resolve_syscall(seccomp.Arch.NATIVE, name))
