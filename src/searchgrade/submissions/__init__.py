"""Submissions: their folders (here), their names (`naming`) and the rules on their files (`rules`)."""

import stat
from dataclasses import dataclass, replace
from pathlib import Path

from searchgrade.errors import GradingError, Reason, Rejection
from searchgrade.store import bundle, trees
from searchgrade.store.digests import digest_of, file_digest
from searchgrade.submissions.rules import submission_entries


@dataclass(frozen=True)
class Submission:
    """A folder to grade, under the name that its result gets."""

    name: str
    path: Path
    trajectory: Path | None = None
    verdict: Path | None = None
    is_bundled: bool = False
    """Whether this is one of a task's own engines. A folder that merely lies beside them is not."""

    def require_folder(self) -> None:
        if not self.path.is_dir():
            raise GradingError(
                f"The submission {self.name!r} is neither a bundled name nor a folder: {self.path}"
            )

    def _entries(self) -> tuple[list[trees.Entry], dict[str, Path]]:
        """Return all that is frozen, and the files that take the place of links to our shared code."""
        self.require_folder()
        entries = submission_entries(self.path)
        if not self.is_bundled:
            return entries, {}
        folders = (bundle.ROOT / "src" / "searchgrade" / "portable", self.path.resolve().parent / "_shared")
        targets = {entry.path: (self.path / entry.path).resolve() for entry in entries if entry.link}
        shared = {name: file for name, file in targets.items() if file.parent in folders}
        mode = stat.S_IFREG | 0o644
        return [replace(one, mode=mode, link=None) if one.path in shared else one for one in entries], shared

    def digest(self) -> str:
        """Return a digest of all that is frozen. A folder that cannot be frozen has that of the reason."""
        try:
            entries, shared = self._entries()
            contents = [
                file_digest(shared.get(entry.path, self.path / entry.path)) if entry.is_file else entry.link
                for entry in entries
            ]
        except (GradingError, Rejection, OSError) as error:
            return digest_of(str(error))
        executable = [entry.is_file and entry.is_executable for entry in entries]
        return digest_of([entry.path for entry in entries], executable, contents)

    def copy_to(self, target: Path) -> None:
        try:
            entries, shared = self._entries()
            trees.copy(self.path, [entry for entry in entries if entry.path not in shared], target)
        except PermissionError as error:
            if not Path(error.filename).is_relative_to(self.path) or Path(error.filename) == self.path:
                raise
            name = str(Path(error.filename).relative_to(self.path))
            raise Rejection(Reason.INVALID_SUBMISSION, f"{name!r} may not be read.") from error
        for name, file in shared.items():
            (target / name).write_bytes(file.read_bytes())
            (target / name).chmod(0o644)
