"""Some twenty million words of real English, from Debian's dictionaries, commentaries and manuals."""

import gzip
import html
import re
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from searchgrade.store.cache import made_once

PACKAGES = {
    "dict-gcide": "*.dict.dz",
    "dict-wn": "*.dict.dz",
    "dict-foldoc": "*.dict.dz",
    "dict-jargon": "*.dict.dz",
    "sword-comm-mhcc": "*.?zz",
    "sword-comm-scofield": "*.?zz",
    "sword-comm-tdavid": "*.?zz",
    "sword-text-web": "*.?zz",
    "linux-doc-6.1": "*.rst.txt",
    "python3.11-doc": "*.rst.txt",
    "perl-doc": "*.pod",
    "postgresql-doc-15": "*.html",
    "r-doc-html": "*.html",
}
"""Packages of Debian 12, each with the names of the files that hold its text."""

# Tags, and the dictionaries' pronunciations, sources and numbers of senses.
_MARKUP = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\\[^\\\n]*\\")
_WORD = re.compile(r"\b[A-Za-z]{2,20}\b|\b[aAI]\b")


def words_by_package(cache: Path) -> dict[str, list[str]]:
    """Return each package's words in their order. The packages are downloaded once, and not installed."""
    folder = made_once(cache / "prose", _write_words)
    return {package: (folder / f"{package}.txt").read_text().split() for package in PACKAGES}


def _write_words(folder: Path) -> None:
    for package, pattern in PACKAGES.items():
        with tempfile.TemporaryDirectory() as scratch, (folder / f"{package}.txt").open("w") as words:
            subprocess.run(["apt-get", "download", package], cwd=scratch, check=True, capture_output=True)
            subprocess.run(["dpkg-deb", "-x", next(Path(scratch).iterdir()), f"{scratch}/files"], check=True)
            for file in sorted(Path(scratch).rglob(pattern)):
                text = html.unescape(_MARKUP.sub(" ", b" ".join(_parts(file)).decode(errors="replace")))
                print(*_WORD.findall(text), file=words)


def _parts(file: Path) -> Iterator[bytes]:
    content = file.read_bytes()
    if not file.suffix.endswith("zz"):
        yield gzip.decompress(content) if file.suffix == ".dz" else content
        return
    while content.startswith(b"x"):  # a SWORD module is one zlib stream after another
        stream = zlib.decompressobj()
        yield stream.decompress(content)
        content = stream.unused_data.lstrip(b"\0")
