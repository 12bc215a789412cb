"""A stand-in for the sandbox's file system where there are no namespaces. It protects nothing."""

from pathlib import Path

from searchgrade.sandbox.bubblewrap import CONDA, python_links
from searchgrade.sandbox.spec import INBOX, Spec


class BareTree:
    """Lays the sandbox's paths out as links beneath a scratch folder."""

    def __init__(self, spec: Spec, scratch: Path) -> None:
        self._root = scratch / "root"
        self._tops = ("/app", "/task", "/tmp", str(CONDA))
        for folder in (*spec.tmpfs_bytes, spec.directory):
            if folder not in spec.read_only:
                Path(self.translate(folder)).mkdir(parents=True, exist_ok=True)
        links = {**spec.read_only, INBOX: scratch / "inbox", **python_links(spec.policy.interpreter, CONDA)}
        links |= {path: self.translate(target) for path, target in spec.links.items()}
        for path, target in links.items():
            link = Path(self.translate(path))
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(str(target))

    def translate(self, word: str) -> str:
        """Where a path of the sandbox lies on the host. Other words stay as they are."""
        return f"{self._root}{word}" if any(Path(word).is_relative_to(top) for top in self._tops) else word
