"""Showing text that came from a submission or a user's file, so that it stays text."""

from pathlib import Path


def printable(text: str) -> str:
    """With escape sequences and other control characters spelled out."""
    return "".join(c if c.isprintable() or c in "\n\t" else c.encode("unicode_escape").decode() for c in text)


def log_tail(path: Path, lines: int = 12) -> str:
    text = path.read_bytes()[-2000:].decode(errors="replace") if path.exists() else ""
    return "\n".join(f"| {printable(line)}" for line in text.splitlines()[-lines:])
