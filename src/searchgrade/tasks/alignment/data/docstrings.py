"""The demo's documents: docstrings of installed packages, which are real text and need no download."""

import ast
import hashlib
import importlib.util
import re
from collections.abc import Iterator
from pathlib import Path

from searchgrade.errors import GradingError
from searchgrade.formats.writers import write_jsonl
from searchgrade.portable.exclusion import normalise

# Not torch, whose files differ between its CPU and CUDA builds.
PACKAGES = ("numpy", "scipy", "pandas", "huggingface_hub")
MIN_WORDS = 35
# Longer docstrings go on with parameters and examples, which would double the time that the demo takes.
MAX_WORDS = 80
UNDERLINE = re.compile(r"^\s*[-=~]{3,}\s*$", re.MULTILINE)


def write_corpus(folder: Path, most_documents: int) -> None:
    """Write corpus.jsonl. Choosing and ordering by digest mixes the packages."""
    words = (UNDERLINE.sub("", text).split() for package in PACKAGES for text in _docstrings(package))
    texts = sorted(" ".join(found[:MAX_WORDS]) for found in words if len(found) >= MIN_WORDS)
    by_id = {f"d_{hashlib.sha256(normalise(text).encode()).hexdigest()[:16]}": text for text in texts}
    chosen = sorted(by_id.items())[:most_documents]
    write_jsonl(folder / "corpus.jsonl", ({"_id": name, "text": text} for name, text in chosen))


def _docstrings(package: str) -> Iterator[str]:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise GradingError(f"The demo dataset is made from {package}, which is missing. Install it.")
    root = Path(spec.origin).parent
    for path in root.rglob("*.py"):
        if "tests" not in path.relative_to(root).parts:
            yield from _definitions(ast.parse(path.read_bytes()))


def _definitions(scope: ast.Module | ast.ClassDef) -> Iterator[str]:
    for node in scope.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and (docstring := ast.get_docstring(node)):
            yield docstring
        if isinstance(node, ast.ClassDef):
            yield from _definitions(node)
