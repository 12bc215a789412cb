"""The rules on a submission's files. Links are read as text, and never followed on the host.

A handout's check.sh runs a copy of this module, so it needs only the standard library.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePath

from searchgrade.errors import Reason, Rejection
from searchgrade.store import trees

MAX_BYTES = 32 << 30
_SKIPPED = {".git", "__pycache__"}
# What an absolute link may name: places that the sandbox has too.
_SANDBOX_FOLDERS = ("/app", "/task", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/opt/conda")
_MAX_NAME_BYTES = 255
_MAX_HOPS = 40
# The kernel keeps the text of links in memory that is not charged to the submission.
_MAX_LINK_BYTES = 1 << 20
_MAX_SCRIPTS, _MAX_SCRIPT_BYTES = 1000, 1 << 20
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


def _invalid(message: str) -> Rejection:
    return Rejection(Reason.INVALID_SUBMISSION, message)


def submission_entries(folder: Path) -> list[trees.Entry]:
    """Return all that is graded of a folder. Raises Rejection if that is too much."""
    try:
        return trees.walk(folder, MAX_BYTES, skip=_SKIPPED)
    except trees.TooLarge as error:
        raise _invalid(f"The submission {error}.") from error


def index_entries(root: Path, max_bytes: int) -> list[trees.Entry]:
    """Return an index's entries, and make them readable. Raises Rejection unless it keeps the rules."""
    root.chmod(0o700)
    try:
        entries = trees.walk(root, max_bytes, unlock=True, fifos=True)
    except trees.TooLarge as error:
        raise Rejection(Reason.INDEX_TOO_LARGE, f"The index {error}.") from error
    for entry in entries:
        if entry.link is not None:
            raise _invalid(f"The index holds the symbolic link {entry.path!r}.")
    return entries


def _check_link(path: str, link: str) -> None:
    target = PurePath(os.path.normpath(PurePath(path).parent / link))
    if any(len(os.fsencode(part)) > _MAX_NAME_BYTES for part in PurePath(link).parts):
        raise _invalid(f"{path!r} links to a name of more than {_MAX_NAME_BYTES} bytes, which no file has.")
    is_outside = target.is_absolute() and not any(map(target.is_relative_to, _SANDBOX_FOLDERS))
    if is_outside or target.parts[:1] == ("..",):
        raise _invalid(f"{path!r} links to {link!r}, outside the submission. Put a copy in its place.")


def _final_entry(entries: Mapping[str, trees.Entry], name: str) -> trees.Entry | None:
    """Return the entry to which a name leads, if the way there stays inside the submission."""
    reached: list[str] = []
    remaining, hops = [name], 0
    while remaining:
        part = remaining.pop(0)
        if part == ".." and reached:
            reached.pop()
        elif not (entry := entries.get("/".join([*reached, part]))) or hops > _MAX_HOPS:
            return None
        elif entry.link is None:
            reached.append(part)
        else:
            remaining, hops = [*PurePath(entry.link).parts, *remaining], hops + 1
    return entries.get("/".join(reached))


def _is_text(content: bytes) -> bool:
    try:
        return not _CONTROL.search(content.decode())
    except UnicodeDecodeError:
        return False


def _is_script(folder: Path, entry: trees.Entry) -> bool:
    is_named_so = entry.is_file and entry.path.endswith(".sh")
    return entry.is_executable and (is_named_so or trees.starts_with(folder, entry, b"#!"))


def plain_scripts(folder: Path) -> list[str]:
    """Return the scripts of a submission or an index that may hold no machine code. Raises Rejection.

    These are the only files of it that can be executed, so machine code could hide in their other bytes.
    """
    scripts = [entry for entry in trees.walk(folder) if _is_script(folder, entry)]
    if len(scripts) > _MAX_SCRIPTS:
        raise _invalid(f"There are {len(scripts):,} executable scripts, and the limit is {_MAX_SCRIPTS:,}.")
    for entry in scripts:
        if entry.size > _MAX_SCRIPT_BYTES or not _is_text((folder / entry.path).read_bytes()):
            raise _invalid(
                f"The script {entry.path!r} must be at most {_MAX_SCRIPT_BYTES:,} bytes of UTF-8 text."
            )
    return [entry.path for entry in scripts]


def require_source_only(folder: Path) -> None:
    """Raise Rejection if a frozen submission or index holds compiled code."""
    for entry in trees.walk(folder):
        if trees.is_compiled(folder, entry):
            raise _invalid(f"{entry.path!r} is compiled; only Python source is allowed.")
    plain_scripts(folder)


def require_valid(app: Path, build_is_optional: bool, python_only: bool) -> None:
    """Raise Rejection unless the frozen submission has its scripts and breaks no rule on files."""
    entries = {entry.path: entry for entry in trees.walk(app)}
    if sum(len(os.fsencode(entry.link or "")) for entry in entries.values()) > _MAX_LINK_BYTES:
        raise _invalid(f"The targets of the submission's links have over {_MAX_LINK_BYTES:,} bytes in all.")
    for entry in entries.values():
        if entry.link:
            _check_link(entry.path, entry.link)
    if python_only:
        require_source_only(app)
    for name in ["run.sh", "build.sh"] if "build.sh" in entries or not build_is_optional else ["run.sh"]:
        script = _final_entry(entries, name)
        if not (script and script.is_file):
            raise _invalid(f"The submission has no {name}.")
        if not script.is_executable:
            raise _invalid(f"{name} is not executable. Run: chmod +x {name}")
        with trees.open_file(app / script.path) as file:
            if (first := file.readline(256)).startswith(b"#!") and b"\r" in first:
                raise _invalid(
                    f"{name} cannot start with Windows line ends (CRLF): {first!r:.80}. Save it with LF."
                )
            if first.startswith(b"\xef\xbb\xbf"):
                raise _invalid(f"{name} has a byte-order mark before {first[3:]!r:.80}. Save it without one.")
