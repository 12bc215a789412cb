"""The demo collection: find the body of a docstring, given its summary line.

The text is that of the installed dependencies, so it is real, needs no download, and is fixed by their pins.
"""

import ast
import hashlib
import importlib.util
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from searchgrade.datasets.writers import write_jsonl
from searchgrade.errors import GradingError
from searchgrade.portable.exclusion import normalise

# Not torch, whose files differ between its CPU and CUDA builds.
PACKAGES = ("numpy", "scipy", "pandas", "huggingface_hub")
SUMMARY_WORDS = range(5, 31)
MIN_BODY_WORDS = 30
# Longer bodies go on with parameters and examples, which would double the time that the demo takes.
MAX_BODY_WORDS = 80
UNDERLINE = re.compile(r"^\s*[-=~]{3,}\s*$", re.MULTILINE)


def write_beir(folder: Path, most_documents: int) -> None:
    """Writes corpus.jsonl, queries.jsonl and qrels/test.tsv, with one query for each document."""
    pairs = _unambiguous([pair for package in PACKAGES for pair in _pairs(package)])
    # Choosing and ordering by digest mixes the packages, and ties no query's place to its document's.
    pairs = sorted(pairs, key=lambda pair: _id("d", pair[1]))[:most_documents]
    write_jsonl(folder / "corpus.jsonl", ({"_id": _id("d", body), "text": body} for _, body in pairs))
    pairs.sort(key=lambda pair: _id("q", pair[0]))
    write_jsonl(folder / "queries.jsonl", ({"_id": _id("q", line), "text": line} for line, _ in pairs))
    labels = "".join(f"{_id('q', line)}\t{_id('d', body)}\t1\n" for line, body in pairs)
    (folder / "qrels").mkdir(exist_ok=True)
    (folder / "qrels" / "test.tsv").write_text("query-id\tcorpus-id\tscore\n" + labels)


def _id(kind: str, text: str) -> str:
    return f"{kind}_{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def _unambiguous(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Drops each pair that shares a text with another, since no label could tell them apart."""
    distinct = set(pairs)
    uses = Counter(normalise(text) for pair in distinct for text in pair)
    return [pair for pair in distinct if all(uses[normalise(text)] == 1 for text in pair)]


def _pairs(package: str) -> Iterator[tuple[str, str]]:
    for docstring in _docstrings(package):
        head, _, tail = docstring.partition("\n\n")
        summary, body = head.split(), UNDERLINE.sub("", tail).split()
        if len(summary) in SUMMARY_WORDS and len(body) >= MIN_BODY_WORDS:
            yield " ".join(summary), " ".join(body[:MAX_BODY_WORDS])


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
